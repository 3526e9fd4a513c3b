"""Tells which product is behind a connection. Many speak MySQL's protocol, and some only that."""

import re
from dataclasses import dataclass

# They read SQL as MySQL does, but their keys, indexes and EXPLAIN are their own. Behind a sharding proxy, a key may
# hold only within a shard.
_COMPATIBLE = {
    "TiDB": "tidb",
    "OceanBase": "oceanbase",
    "PolarDB-X": "tddl|pxc|drds|polardb-x",
    "Vitess": "vitess",
    "a sharding proxy": "sharding|mycat",
}
# Their SQL is another language: a bad value is NULL with no warning, for one, so a broken filter could pass.
_INCOMPATIBLE = {
    "Doris": "doris|selectdb",
    # Some releases give only a version and a commit, such as 3.1.5-5d8438a, as their comment.
    "StarRocks": r"starrocks|celerdata|\n\d+\.\d+\.\d+-[0-9a-f]{7}$",
    "AnalyticDB": r"analyticdb|\badb\b",
    "ClickHouse": "clickhouse",
}
_OLDEST = {"MySQL": (5, 7), "MariaDB": (10, 2)}
_UNKNOWN = "a server that is neither MySQL nor MariaDB"


@dataclass(frozen=True)
class Product:
    name: str
    # As VERSION() gives it.
    version: str

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(int(number) for number in re.findall(r"\d+", self.version)[:2])

    @property
    def is_mysql_or_mariadb(self) -> bool:
        """Whether it is MySQL or MariaDB itself, whose keys and plans the optimizer knows."""
        return self.name in _OLDEST

    @property
    def is_mariadb(self) -> bool:
        return self.name == "MariaDB"

    @property
    def is_mysql_5(self) -> bool:
        return self.name == "MySQL" and self.release < (8,)

    @property
    def refusal(self) -> str | None:
        """Why no check can run on it."""
        if self.name in _INCOMPATIBLE:
            return (
                f"it is {self.name}, which speaks MySQL's protocol but reads SQL in its own way, and is not supported."
            )
        oldest = _OLDEST.get(self.name, ())
        if self.release < oldest:
            return f"it is {self}, and the oldest that is supported is {'.'.join(map(str, oldest))}."
        return None

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.is_mysql_or_mariadb else f"{self.name} (version {self.version})"


def identify(greeting: str, version: str, comment: str, *, has_innodb: bool) -> Product:
    """Works out which product a server is.

    `version` and `comment` are VERSION() and @@version_comment. A proxy's greeting names no back end.
    """
    said = f"{greeting}\n{version}\n{comment}"
    # Percona's cluster is MySQL, though it shares the letters PXC with PolarDB-X.
    named = {} if "percona" in comment.lower() else _INCOMPATIBLE | _COMPATIBLE
    for name, pattern in named.items():
        if re.search(pattern, said, re.IGNORECASE):
            return Product(name, version)
    if not has_innodb:
        return Product(_UNKNOWN, version)
    return Product("MariaDB" if "mariadb" in version.lower() else "MySQL", version)
