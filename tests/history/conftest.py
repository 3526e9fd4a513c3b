import uuid
from contextlib import closing

import psycopg
import pytest

from tests.conftest import MYSQL_SERVERS
from tests.history.site import Site
from tests.support.backends import MySql


@pytest.fixture(params=["sqlite", *MYSQL_SERVERS, "postgresql"])
def store(request, tmp_path):
    """The URL of an empty history store."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/deep/history.db"
    elif request.param == "postgresql":
        server, name = request.getfixturevalue("postgresql_url"), f"dq_test_{uuid.uuid4().hex[:10]}"
        with psycopg.connect(server, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
            yield f"postgresql://{admin.info.user}:{admin.info.password}@{admin.info.host}:{admin.info.port}/{name}"
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    else:
        with closing(MySql(request.getfixturevalue(f"{request.param}_url"))) as database:
            yield database.url


@pytest.fixture
def new_site(tmp_path_factory):
    sites = []

    def new(*arguments, **options):
        sites.append(Site(tmp_path_factory.mktemp("site"), *arguments, **options))
        return sites[-1]

    yield new
    for site in sites:
        site.store.close()
