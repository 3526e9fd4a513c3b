"""Builds the LALR parsers."""

from pathlib import Path
from typing import Any

import lark


def load_grammar(path: str, **options: Any) -> lark.Lark:
    return lark.Lark((Path(__file__).parent / path).read_text("utf-8"), parser="lalr", **options)
