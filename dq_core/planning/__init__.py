"""Checks and table facts to the fewest, cheapest statements. No I/O."""
