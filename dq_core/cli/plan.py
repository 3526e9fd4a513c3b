"""`dq plan`."""

import sys
from argparse import Namespace
from dataclasses import asdict

from dq_core.cli.common import catalogs, load_all, print_json, zone_for
from dq_core.errors import UsageError
from dq_core.metrics.units import bytes_text
from dq_core.planning.gauges import Gauges
from dq_core.report.text import base_time_text, one_line
from dq_core.runner.arguments import base_time, read_variables
from dq_core.runner.rehearsal import build_all, planned
from dq_core.runner.source_names import Urls


def main(arguments: Namespace) -> int:
    spec = load_all(arguments.specs)
    base = base_time(arguments.at, zone_for(arguments, arguments.at, spec))
    if not (arguments.engine or any(map(Urls(dict(arguments.source)).find, spec.sources))):
        raise UsageError("dq plan needs --engine, or a --source for each dataset.")
    with catalogs(spec, base, arguments, arguments.engine) as sources:
        built = build_all(spec, [base], Gauges(sources.__getitem__, read_variables(dict(arguments.var))))
        statements = planned(built.gauges)
    errors = [*map(str, built.errors), *(statement.error for statement in statements if statement.error)]
    statements = [statement for statement in statements if statement.sql]
    sizes = [statement.bytes for statement in statements if statement.bytes is not None]
    if arguments.format == "json":
        total = {"bytes": sum(sizes) if sizes else None}
        print_json(
            {"base_time": base.isoformat(), "statements": list(map(asdict, statements)), **total, "errors": errors}
        )
    else:
        print(f"-- Base time {base_time_text(base)}")
        for statement in statements:
            estimate = "" if statement.bytes is None else f", reads about {bytes_text(statement.bytes)}"
            print(one_line(f"-- {statement.source}{estimate}") if statement.source else "")
            print(statement.sql + ("\n;" if "--" in statement.sql or "#" in statement.sql else ";"))
        if len(sizes) > 1:
            print(f"-- In all, about {bytes_text(sum(sizes))}")
    for line in (*(f"{warning.where}: warning: {warning.message}" for warning in built.warnings), *errors):
        print(line, file=sys.stderr)
    return 2 if errors else 0
