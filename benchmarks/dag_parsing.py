"""What dq-core adds to parsing a DAG file: `python benchmarks/dag_parsing.py`.

Each figure is from fresh processes that have already parsed another DAG file, as Airflow's own have imported Airflow.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

SPECS, REPEATS = 500, 5
LEDGER = Path(__file__).resolve().parent.parent / "dags" / "specs" / "ledger.yaml"
TEMPLATE = "id: positive_{n}\nassertion: min(${{field}}) > {n}\n"
PLAIN = """
from airflow.sdk import DAG, BaseOperator, Param
with DAG("{name}", schedule="0 2 * * *", params={{"day": Param(None)}}):
    BaseOperator(task_id="check")
"""
OPERATOR = """
from airflow.sdk import DAG
from dq_airflow import DataQualityOperator, trigger_time_param
with DAG("operator", schedule="0 2 * * *", params=trigger_time_param()):
    DataQualityOperator(task_id="check", spec="specs/table_0.yaml")
"""
FOLDER = "from dq_airflow import dags_from_specs\ndags_from_specs({folder!r})\n"
PROBE = """
import json, sys, time
from airflow.dag_processing.dagbag import DagBag
DagBag("warm_up.py")
wall, cpu = time.perf_counter(), time.process_time()
bag = DagBag(sys.argv[1])
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
assert not bag.import_errors and not any("broken-spec" in dag.tags for dag in bag.dags.values())
print(json.dumps([wall, cpu, len(bag.dags)]))
"""


def write_specs(folder: Path, extra_rule: str = "") -> None:
    """No two alike, so that no cache does better than it would in earnest."""
    folder.mkdir()
    for n in range(SPECS):
        text = LEDGER.read_text().replace("[orders]", f"[table_{n}]") + extra_rule
        for column in ("created_at", "order_no", "email", "amount", "paid_at", "status"):
            text = text.replace(column, f"{column}_{n}")
        (folder / f"table_{n}.yaml").write_text(f"schedule: {n % 60} {n // 60} * * *\n{text}")


def measure(home: Path, label: str, source: str, dag_id: str | None = None) -> None:
    (home / "measured.py").write_text(source)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHONDONTWRITE"))}
    env |= {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    env |= {"_AIRFLOW_PARSING_CONTEXT_DAG_ID": dag_id} if dag_id else {}
    command = [sys.executable, "-c", PROBE, "measured.py"]
    outputs = (subprocess.check_output(command, cwd=home, env=env, text=True) for _ in range(REPEATS))
    wall, cpu, dags = map(statistics.median, zip(*(json.loads(out.splitlines()[-1]) for out in outputs), strict=True))
    print(f"{label:<52}{dags:>5}{wall * 1000:>10.0f}{cpu * 1000:>9.0f}", flush=True)


def main() -> None:
    with TemporaryDirectory() as name:
        home = Path(name)
        (home / "warm_up.py").write_text(PLAIN.format(name="warm_up"))
        write_specs(home / "specs")
        write_specs(home / "templated", "  - {templateId: positive_3, fields: [amount]}\n")
        (home / "templated" / "templates").mkdir()
        for n in range(20):
            (home / "templated" / "templates" / f"{n}.yaml").write_text(TEMPLATE.format(n=n))
        print(f"{f'Median of {REPEATS}':<52}{'DAGs':>5}{'wall ms':>10}{'CPU ms':>9}")
        measure(home, "A DAG without dq-core", PLAIN.format(name="plain"))
        measure(home, "The same with DataQualityOperator", OPERATOR)
        measure(home, f"{SPECS} specs of 7 rules", FOLDER.format(folder="specs"))
        measure(home, "The same, each also using one of 20 own templates", FOLDER.format(folder="templated"))
        measure(home, f"One task's own parse, among {SPECS} specs", FOLDER.format(folder="specs"), "dq_table_250")


if __name__ == "__main__":
    main()
