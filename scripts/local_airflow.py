"""An Airflow of this checkout's own, with the DAGs of dags/ and all its state in one folder."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
_PATIENCE_SECONDS = 5


class LocalAirflow:
    """`settings` are keyed as in CORE__PARALLELISM."""

    def __init__(self, home: Path, settings: Mapping[str, str] | None = None) -> None:
        # It holds Airflow's keys.
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.home = home
        settings = {"CORE__DAGS_FOLDER": str(ROOT / "dags"), "CORE__LOAD_EXAMPLES": "False", **(settings or {})}
        self.env = {
            # The user's own settings could point at a real Airflow's database.
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            "AIRFLOW_HOME": str(home),
            "AIRFLOW_CONN_DEMO": json.dumps({"conn_type": "duckdb", "host": str(home / "shop.duckdb")}),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")])),
        }
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def run(self, *arguments: str) -> int:
        """Runs a command to its end. Its output goes to airflow.log."""
        self._start("airflow", arguments)
        try:
            return self._running["airflow"].wait()
        finally:
            _stop([self._running.pop("airflow")])

    def start(self, component: str, *options: str) -> None:
        """Its output goes to a log of its name."""
        self._start(component, (component, *options))

    def exited(self) -> list[str]:
        return [name for name, process in self._running.items() if process.poll() is not None]

    def stop(self) -> None:
        _stop(list(self._running.values()))
        self._running.clear()

    def _start(self, name: str, arguments: tuple[str, ...]) -> None:
        with (self.home / f"{name}.log").open("ab") as log:
            self._running[name] = subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Airflow signals its own process group on the way out, which must not hold the caller.
                start_new_session=True,
            )


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    # Tasks leave their parent's process group, so they are found as descendants, while the parent lives.
    family = []
    for process in processes:
        if process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(process.pid)
                family += [parent, *parent.children(recursive=True)]
            process.terminate()
    for member in psutil.wait_procs(family, _PATIENCE_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            for straggler in (*member.children(recursive=True), member):
                with suppress(psutil.NoSuchProcess):
                    straggler.kill()
    # What a crashed component left behind is no longer its descendant, but is still in its group.
    for process in processes:
        process.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
