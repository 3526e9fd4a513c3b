"""dq-core in process, with its default history store. As for the peers, imports come before the clock starts."""

import contextlib
import io
import json
import time

import sqlalchemy.dialects.mysql.pymysql
import sqlalchemy.dialects.sqlite.pysqlite  # noqa: F401
from job import JOB

import dq_core.cli.backfill
import dq_core.cli.run
import dq_core.engines.mysql.session  # noqa: F401
from dq_core.cli import main

started = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()) as printed:
    main(JOB["command"])
seconds = time.perf_counter() - started
result = json.loads(printed.getvalue())
print(
    json.dumps(
        {"seconds": seconds, "values": [c["value"] for run in result.get("runs", [result]) for c in run["checks"]]}
    )
)
