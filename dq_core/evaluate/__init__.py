"""Measured values and baselines to results. No I/O."""
