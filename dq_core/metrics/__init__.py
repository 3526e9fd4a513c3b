"""What each metric measures, and which rows offend it."""
