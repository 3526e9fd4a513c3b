"""Bound checks to the fewest plain statements. No I/O."""
