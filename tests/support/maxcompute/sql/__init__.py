"""Reads MaxCompute's SQL and writes DuckDB's.

The parser is our own because general ones accept what the service refuses. Whatever it does not know, it refuses.
"""
