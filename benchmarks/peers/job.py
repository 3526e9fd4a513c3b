"""What each tool's script shares. It runs in the tool's own environment, and prints its time and values."""

import json
import sys
import time
from pathlib import Path

JOB = json.loads(Path(sys.argv[1]).read_text())
SERVER = JOB["server"]


def report(measure):
    """Timed from connecting to the last result. Imports come before."""
    started = time.perf_counter()
    values = [value for where in JOB["filters"] for value in measure(where)]
    print(json.dumps({"seconds": time.perf_counter() - started, "values": values}, default=str))


def own_query(rule, where):
    """For rules that a peer has no check of its own for."""
    table = JOB["table"]
    if rule["metric"] == "diff":
        counts = (f"(SELECT COUNT(*) FROM {name} WHERE {where})" for name in (table, rule["other"]))
        return "SELECT " + " - ".join(counts)
    small = f"SELECT 1 FROM {table} WHERE {where} GROUP BY {rule['column']} HAVING COUNT(*) < {rule['least']}"
    return f"SELECT COUNT(*) FROM ({small}) small"


def listed(values):
    return ", ".join(f"'{value}'" for value in values)
