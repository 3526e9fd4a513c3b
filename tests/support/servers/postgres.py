"""PostgreSQL. The account postgres has no password."""

import os
import pwd
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.servers.process import Server, find_program, not_installed, run


class PostgresServer(Server):
    # On SIGTERM it would wait for every client to leave.
    stop_signal = signal.SIGINT

    def __init__(self, folder, programs, **process_options):
        super().__init__(folder, **process_options)
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.socket = str(folder / f".s.PGSQL.{self.port}")
        self.command = [
            programs / "postgres",
            "-F",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            folder,
        ]
        self._probe = [programs / "pg_isready", "--quiet", "-U", "postgres", "-h", folder, "-p", str(self.port)]

    def answers(self):
        return subprocess.run(self._probe).returncode == 0


@contextmanager
def postgresql():
    initdb = find_program("initdb", also_in=sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
    if initdb is None:
        raise not_installed("PostgreSQL", "postgresql")
    with TemporaryDirectory(prefix="dq-postgresql-") as name:
        identity = {}
        # It refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(name, nobody.pw_uid, nobody.pw_gid)
            identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        set_up = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        run([initdb, "--pgdata=data", *set_up], cwd=name, **identity)
        with PostgresServer(Path(name), Path(initdb).resolve().parent, **identity) as server:
            yield server
