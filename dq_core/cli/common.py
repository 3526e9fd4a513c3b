"""What several commands share."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime

from dq_core.engines.base import Settings, Source
from dq_core.engines.sources import source_class
from dq_core.errors import Location, Problems
from dq_core.result import Result
from dq_core.runner.arguments import Urls, read_timeout
from dq_core.spec.loading import load_spec
from dq_core.spec.model import SourceName, Spec
from dq_core.sql.catalog import Catalog, NoSchema

_COLOURS = {"PASS": "green", "WARN": "yellow", "FAIL": "bold red", "ERROR": "bold magenta"}


def load_all(paths: Sequence[str]) -> Spec:
    """Several specs as one, so that they share scans."""
    problems = Problems()
    specs = []
    for path in dict.fromkeys(paths):
        with problems.at(Location(path)):
            specs.append(load_spec(path))
    problems.raise_any()
    checks = tuple(check for spec in specs for check in spec.checks)
    return Spec(", ".join(spec.name for spec in specs), checks, tuple(w for spec in specs for w in spec.warnings))


@contextmanager
def catalogs(
    spec: Spec, base: datetime, arguments: Namespace, engine: str | None
) -> Iterator[dict[SourceName, Catalog]]:
    """A session for each source that is given; `engine`'s rules, with no schema, for the rest."""
    urls = Urls(dict(arguments.source))
    settings = Settings(base, read_timeout(arguments.query_timeout))
    opened: dict[Source | str | None, Catalog] = {}
    found = {}
    with ExitStack() as sessions:
        for name in spec.sources:
            source = urls.find(name) if engine else urls.require(name)
            key = source or name.name
            if key not in opened and source:
                opened[key] = sessions.enter_context(closing(source.open(settings)))
            elif key not in opened:
                opened[key] = NoSchema(source_class(str(engine)).dialect)
            found[name] = opened[key]
        yield found


def exit_status(result: Result) -> int:
    return {"fail": 1, "error": 3}.get(result.status, 0)


def print_json(value: object, *, for_people: bool = False) -> None:
    print(json.dumps(value, indent=2 if for_people or sys.stdout.isatty() else None, ensure_ascii=False))


def print_lines(lines: Iterable[str]) -> None:
    if not sys.stdout.isatty():
        print("\n".join(lines))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in map(Text, lines):
        for word, colour in _COLOURS.items():
            line.highlight_regex(rf"^ *{word}\b", colour)
        console.print(line)
