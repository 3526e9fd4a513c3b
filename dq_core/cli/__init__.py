"""The `dq` command."""

from dq_core.cli.entry import main, script

__all__ = ["main", "script"]
