"""`dq doctor`."""

import sys
from argparse import Namespace
from collections import Counter
from datetime import UTC, datetime

from dq_core.arguments import base_time, machine_zone, read_timeout
from dq_core.cli import exit_statuses
from dq_core.cli.common import only_source, print_lines, table_named
from dq_core.doctor.examination import examine
from dq_core.engines.base import Settings
from dq_core.report.text import one_line


def main(arguments: Namespace) -> int:
    _, source = only_source(arguments)
    now = base_time(datetime.now(UTC), arguments.timezone or source.timezone or machine_zone())
    table = table_named(arguments.table, now) if arguments.table else None
    counts: Counter[str] = Counter()
    for finding in examine(source, Settings(now, read_timeout(arguments.query_timeout)), table):
        counts[finding.status] += 1
        print_lines([one_line(f"{finding.status.upper():<4}  {finding.topic}: {finding.text}")])
        sys.stdout.flush()
    untried = "" if table else " Name a TABLE to try its grants too."
    print(f"{counts['ok']} OK, {counts['note']} with a note, {counts['fail']} failed.{untried}")
    return exit_statuses.FAILED if counts["fail"] else exit_statuses.OK
