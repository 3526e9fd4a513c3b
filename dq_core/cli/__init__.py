"""The `dq` command."""

from dq_core.cli.entry import main

__all__ = ["main"]
