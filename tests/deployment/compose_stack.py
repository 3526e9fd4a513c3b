"""docker-compose.yml without Docker: its own commands, settings and scripts, moved onto loopback."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pymysql
import yaml
from pymysql.constants import CLIENT

from tests.support.airflow_cluster import Cluster
from tests.support.servers.process import find_program, free_port, run

ROOT = Path(__file__).parents[2]
COMPONENTS = ("api-server", "scheduler", "dag-processor", "triggerer")


def compose_config(env_file):
    if shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
        compose = ["docker", "compose"]
    elif shutil.which("docker-compose"):
        compose = ["docker-compose"]
    else:
        raise FileNotFoundError("Docker Compose is not installed. Run `.ci/install-compose`.")
    # The shell's variables would outrank the file's.
    env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    command = [*compose, "--env-file", env_file, "config"]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def services_of(env_file):
    done = compose_config(env_file)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


def mounted_at(service, target):
    """Compose 1 writes a mount as text, and later ones as a mapping."""
    mounts = (
        each.split(":")[:2] if isinstance(each, str) else [each["source"], each["target"]]
        for each in service["volumes"]
    )
    return next(Path(source) for source, inside in mounts if inside.startswith(target))


def set_up_mysql(service, server):
    """What the image's entry point does with its variables, then the mounted script."""
    database, user, password = (service["environment"][f"MYSQL_{name}"] for name in ("DATABASE", "USER", "PASSWORD"))
    script = f"""
        CREATE DATABASE {database};
        CREATE USER '{user}'@'%' IDENTIFIED BY '{password}';
        GRANT ALL ON {database}.* TO '{user}'@'%';
        {mounted_at(service, "/docker-entrypoint-initdb.d/").read_text()}"""
    root = pymysql.connect(unix_socket=server.socket, user="root", autocommit=True, client_flag=CLIENT.MULTI_STATEMENTS)
    with closing(root), root.cursor() as cursor:
        cursor.execute(script)
        while cursor.nextset():
            pass


def set_up_postgres(service, server):
    psql = find_program("psql")
    if psql is None:
        raise FileNotFoundError("psql is not installed. Run `.ci/install-servers postgresql`.")
    script = mounted_at(service, "/docker-entrypoint-initdb.d/")
    command = [psql, "--no-psqlrc", "-v", "ON_ERROR_STOP=1", server.url]
    run([*command, "-f", script], env=os.environ | service["environment"])
    # The test server trusts everyone, and the image asks for passwords.
    (server.folder / "data/pg_hba.conf").write_text("local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n")
    server.restart()


class Stack(Cluster):
    """The Airflow services. Only their addresses and paths change."""

    def __init__(self, services, dags_folder, mysql, postgres):
        super().__init__(dags_folder)
        self._given, self._ports = services, {"mysql": mysql.port, "postgres": postgres.port}

    def health_check(self, name):
        service = self.services[name]
        kind, *command = service["healthcheck"]["test"]
        command = ["sh", "-c", command[0].replace("$$", "$")] if kind == "CMD-SHELL" else command
        return subprocess.run(command, env=self._env(service), capture_output=True, timeout=self.timeout)

    def _start_all(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        moves = {
            "0.0.0.0": "127.0.0.1",
            '"8080"': f'"{port}"',
            "127.0.0.1:8080": f"127.0.0.1:{port}",
            "//api-server:8080": f"//127.0.0.1:{port}",
            "@postgres:5432": f"@127.0.0.1:{self._ports['postgres']}",
            "--port=5432": f"--port={self._ports['postgres']}",
            "@mysql:3306": f"@127.0.0.1:{self._ports['mysql']}",
            "--port=3306": f"--port={self._ports['mysql']}",
            "/opt/dags": str(self.dags_folder),
            "/opt/airflow": str(self.home),
            "/opt/dq": str(ROOT / "docker"),
        }
        text = json.dumps(self._given)
        for old, new in moves.items():
            assert old in text, f"docker-compose.yml no longer has {old}, so part of it might not stay on loopback."
            text = text.replace(old, new)
        self.services = json.loads(text)
        init = self.services["init"]
        run(init["command"], env=self._env(init), cwd=self.home, timeout=self.timeout)
        for name in COMPONENTS:
            program, *arguments = self.services[name]["command"]
            assert program == "airflow"
            assert "--skip-serve-logs" in arguments or name in ("api-server", "dag-processor")
            self.env = self._env(self.services[name])
            self._start(*arguments)
        self.wait(lambda: self.health_check("api-server").returncode == 0, "the API server")
        token = self.post("/auth/token", {"username": "admin", "password": init["environment"]["ADMIN_PASSWORD"]})
        self._http.headers["Authorization"] = f"Bearer {token['access_token']}"

    def _env(self, service):
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        return {"PATH": path, "HOME": str(self.home), "AIRFLOW_HOME": str(self.home), **service["environment"]}
