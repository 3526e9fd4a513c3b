"""Builds the LALR parsers."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import lark
import platformdirs


def load_grammar(path: str, **options: Any) -> lark.Lark:
    """Builds a parser from a .lark file, whose path starts at the dq_core package."""
    grammar = Path(__file__).parent / path
    # Building the tables takes longer than a small run. Lark checks its cache against the grammar and its version.
    with suppress(OSError):
        options["cache"] = str(platformdirs.user_cache_path("dq-core", ensure_exists=True) / f"{grammar.name}.cache")
    return lark.Lark(grammar.read_text("utf-8"), parser="lalr", **options)
