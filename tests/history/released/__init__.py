"""Every row of two stores that released versions wrote, and the data that they checked.

format_0001.jsonl.gz: release 0.1.0 ran orders.json from 1 to 10 March. On the 10th each value fell to a tenth, and the
table `whole` gained a column. One Normal rule failed on every day.

format_0003.jsonl.gz: release 0.2.0 ran six_tables.yaml from 1 to 20 March, on the tables of `load`. After the last run,
Ana accepted every failure of `accepted` and `whole_accepted`.
"""

import base64
import gzip
import json
from pathlib import Path

FOLDER = Path(__file__).parent
BAD_DAYS = {"broken": range(18, 99), "accepted": range(18, 99), "repaired": range(16, 19)}


def rows_of(revision):
    for line in gzip.decompress((FOLDER / f"format_{revision}.jsonl.gz").read_bytes()).splitlines():
        table, row = json.loads(line)
        yield table, {key: base64.b64decode(v["base64"]) if isinstance(v, dict) else v for key, v in row.items()}


def load(db, day, bad_days=BAD_DAYS):
    """Loads one day of March, and purges the others. A bad day has a tenth, another code, and one more column."""
    for table, days in bad_days.items():
        is_bad = day in days
        size = (1000 + 10 * (day % 3)) // (10 if is_bad else 1)
        rows = [(f"202603{day:02}", group, "x" if is_bad else "a", size) for group in ("east", "西")]
        db.create(table, {"dt": "text", "g": "text", "code": "text", "n": "int"}, rows)
        columns = ["n", "extra"] if is_bad else ["n"]
        db.create(f"whole_{table}", dict.fromkeys(columns, "int"), [[size] * len(columns)])
