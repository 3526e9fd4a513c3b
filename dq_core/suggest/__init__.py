"""Profiles a table's slice, and writes a starter spec for it."""
