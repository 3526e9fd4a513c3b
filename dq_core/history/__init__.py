"""The store of earlier runs, and its migrations."""
