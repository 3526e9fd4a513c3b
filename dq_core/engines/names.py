"""The list of engines. Their classes are named as text, so that a driver is imported only when it is used."""

from typing import NamedTuple


class Engine(NamedTuple):
    source_class: str
    session_class: str


ENGINES = {
    "mysql": Engine("dq_core.engines.mysql.source:MySqlSource", "dq_core.engines.mysql.session:MySqlSession"),
    "maxcompute": Engine(
        "dq_core.engines.maxcompute.source:MaxComputeSource", "dq_core.engines.maxcompute.session:MaxComputeSession"
    ),
    "duckdb": Engine("dq_core.engines.duckdb:DuckDbSource", "dq_core.engines.duckdb:DuckDbSession"),
}
ALIASES = {"mariadb": "mysql", "odps": "maxcompute"}
