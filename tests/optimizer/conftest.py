import pytest

from dq_core.engines.mysql.optimizer import grouping, lanes, narrowing, references
from dq_core.sql import tables
from tests.conftest import MYSQL_SERVERS


@pytest.fixture(scope="module", params=MYSQL_SERVERS)
def db(request, open_backend):
    """On which a table of a few hundred rows is big enough for every shortcut."""
    with open_backend(request.param) as backend, pytest.MonkeyPatch.context() as patch:
        patch.setattr(narrowing, "MIN_ROWS", 3)
        patch.setattr(tables, "BIG_TABLE_ROWS", 10)
        patch.setattr(grouping, "MANY_IN_SAMPLE", 3)
        patch.setattr(lanes, "MIN_ROWS_TO_DIVIDE", 3)
        patch.setattr(references, "COPY_COST", 10)
        # These tests look at the statements, and compare the two plans themselves.
        backend.optimize = "on"
        yield backend
