"""The only place where the steps meet."""
