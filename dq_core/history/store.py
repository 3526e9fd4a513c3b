"""A run's history store. SQLAlchemy is slow to import, so it is loaded while the source's server works."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING, TypeVar

from dq_core.engines.sources import Address
from dq_core.history.addresses import check_address

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from dq_core.history.database import Database

T = TypeVar("T")


class Store:
    """A `Database` that is made when first used. Import what needs SQLAlchemy inside the `work` that it is given."""

    def __init__(self, address: Address) -> None:
        check_address(address)
        self._address = address
        self._loading: Thread | None = None

    def load_ahead(self) -> None:
        """Starts the imports in the background."""
        if not self._loading:
            self._loading = Thread(target=_import_writers)
            self._loading.start()

    def read(self, work: "Callable[[Connection], T]") -> T:
        return self._database.read(work)

    def write(self, work: "Callable[[Connection], T]") -> T:
        return self._database.write(work)

    def close(self) -> None:
        self._finish_loading()
        if "_database" in vars(self):
            self._database.close()

    @cached_property
    def _database(self) -> "Database":
        self._finish_loading()
        from dq_core.history.database import Database

        return Database(self._address)

    def _finish_loading(self) -> None:
        # Two threads that import one package can each be given a module that the other has only half run.
        if self._loading:
            self._loading.join()


def _import_writers() -> None:
    for name in ("runs", "points"):
        import_module(f"dq_core.history.{name}")
