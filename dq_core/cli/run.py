"""`dq run`."""

from argparse import Namespace
from dataclasses import asdict

from dq_core import api
from dq_core.cli.common import exit_status, load_all, print_json, print_lines
from dq_core.report.text import base_time_text, table_lines


def main(arguments: Namespace) -> int:
    result = api.run(
        load_all(arguments.specs),
        at=arguments.at,
        sources=dict(arguments.source),
        timezone=arguments.timezone,
        variables=dict(arguments.var),
        history=arguments.history,
        query_timeout=arguments.query_timeout,
        max_bytes=arguments.max_bytes,
    )
    if arguments.format == "json":
        printed = result.to_json()
        for entry, check in zip(printed["checks"], result.checks, strict=True):
            entry |= {"failed_rows": asdict(check.failed_rows)} if arguments.rows and check.failed_rows else {}
        print_json(printed)
    else:
        print_lines([f"Base time {base_time_text(result.base_time)}", *table_lines(result, with_rows=arguments.rows)])
    return exit_status(result)
