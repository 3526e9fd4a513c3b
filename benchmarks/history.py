"""What a rule over time costs as its history grows: hourly points that end in 240 red hours. Best of three."""

import argparse
import contextlib
import io
import json
import shutil
import time
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import dq_core
from dq_core.cli import main as dq

NOW, HOUR = datetime(2026, 3, 6), timedelta(hours=1)
SIZES, RED_HOURS, BATCH = (1000, 26_000), 240, 5000
# Each rule, and what it is edited to.
RULES = {
    "`1 day ago`": [f"change 1 day ago percent for sum(n) > -{bound}%" for bound in (30, 35)],
    "`avg last 7 days`": [f"change avg last 7 days percent for sum(n) > -{bound}%" for bound in (30, 35)],
    "`7 days ago`, 10 groups": [f"change 7 days ago percent for sum(n, group_by=g) > -{bound}%" for bound in (30, 35)],
    "`anomaly detection`": [{"assertion": "anomaly detection for sum(n)", "minChange": f"{n}%"} for n in (15, 20)],
}


def load(file):
    with duckdb.connect(file) as db:
        db.execute(
            f"CREATE TABLE t AS SELECT strftime(TIMESTAMP '{NOW}' - to_hours(age + 1), '%Y%m%d%H') AS hh, g, "
            f"(1000 + hash(age, g) % 50) // IF(age <= {RED_HOURS}, 10, 1) AS n "
            f"FROM range({max(SIZES) + 1000}) hours(age), range(10) groups(g) ORDER BY hh"
        )


def write_spec(folder, rule):
    dataset = {"tables": "t", "filter": "hh = '$[yyyymmddhh24-1/24]'", "dataSource": {"name": "db"}}
    (folder / "spec.json").write_text(json.dumps({"datasets": dataset, "rules": [rule]}))
    return folder / "spec.json"


def backfill(spec, url, store, hours):
    for oldest in range(hours, 0, -BATCH):
        first, last = (f"{NOW - age * HOUR:%Y-%m-%dT%H:%M}" for age in (oldest, max(oldest - BATCH + 1, 1)))
        given = ["--step", "1h", "--timezone", "UTC", "--source", f"db={url}", "--history", str(store)]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            dq(["backfill", str(spec), "--from", first, "--to", last, *given])


def seconds(spec, url, store):
    """The next hour's run, on a copy of the store."""
    copy = shutil.copy(store, store.with_name("copy.db"))
    started = time.perf_counter()
    result = dq_core.run(spec, at=NOW.isoformat(), timezone="UTC", sources={"db": url}, history=copy)
    assert result.status == "fail", result.checks[0].message
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stores for the next time")
    with TemporaryDirectory() as temporary:
        folder = parser.parse_args().keep or Path(temporary)
        url = f"duckdb:///{folder}/shop.duckdb"
        if not (folder / "shop.duckdb").exists():
            load(folder / "shop.duckdb")
        print("| rule | points | a run | the first run after an edit |\n| --- | --- | --- | --- |")
        for number, (name, rules) in enumerate(RULES.items()):
            for hours in SIZES:
                store = folder / f"{number}-{hours}.db"
                if not store.exists():
                    backfill(write_spec(folder, rules[0]), url, store, hours)
                times = (min(seconds(write_spec(folder, rule), url, store) for _ in range(3)) for rule in rules)
                print(f"| {name} | {hours:,} | {' | '.join(f'{each:.2f} s' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
