"""Reads a finished job's rows, and makes sure that they are all there."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import odps
from odps.readers import CsvRecordReader

from dq_core.engines.base import Statement
from dq_core.engines.maxcompute.service import Service
from dq_core.engines.rows import Rows
from dq_core.errors import RuleError


def result_text(service: Service, instance: str) -> str:
    """Raises the job's own error if it did not succeed."""

    def fetch(client: Any) -> tuple[list[str], str]:
        job = client.get_instance(instance)
        statuses = [task.status.value.lower() for task in job.get_task_statuses(retry=False).values()]
        return statuses, "" if "cancelled" in statuses else "".join(job.get_task_results(retry=False).values())

    statuses, text = service.call(fetch)
    if statuses == ["success"]:
        return text
    if "failed" in statuses:
        raise service.fault(odps.errors.parse_instance_error(text), instance)
    raise RuleError(f"MaxCompute instance {instance} was stopped before it finished.", "killed")


def read_rows(service: Service, instance: str, statement: Statement) -> Rows:
    text = result_text(service, instance)
    with service.translated():
        # With no schema every value is text, whether or not the service describes its result.
        records = list(islice(CsvRecordReader(None, text), statement.most_rows)) if text.strip() else []
        names = [column.name for column in records[0]._columns] if records else []
        rows = [record.values for record in records]
    if not text.strip():
        raise _cut_short(instance)
    if not (statement.counted and rows):
        return Rows(names, rows)
    total = int(rows[0][-1])
    whole = rows if len(rows) == total else _through_tunnel(service, instance, total)
    return Rows(names[:-1], (row[:-1] for row in whole))


def _through_tunnel(service: Service, instance: str, total: int) -> Iterator[Sequence[Any]]:
    """The plain result holds 10,000 rows at most, and fewer in some projects."""
    read = 0
    try:
        reader = service.call(lambda client: client.get_instance(instance).open_reader(tunnel=True, limit=False))
        with service.translated():
            for record in reader:
                read += 1
                yield record.values
    except RuleError as error:
        raise RuleError(
            f"reading {total:,} groups needs the instance tunnel, which failed. {error}", error.reason
        ) from None
    if read != total:
        raise _cut_short(instance)


def _cut_short(instance: str) -> RuleError:
    return RuleError(f"the result of MaxCompute instance {instance} arrived cut short.", "connection")
