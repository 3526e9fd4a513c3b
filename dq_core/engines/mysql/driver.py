"""SQLAlchemy and PyMySQL, set up for a source."""

import ssl
from typing import TYPE_CHECKING, Any

import pymysql
import sqlalchemy as sa

if TYPE_CHECKING:
    from dq_core.engines.mysql.source import MySqlSource


class _Connection(pymysql.Connection):
    def _create_ssl_ctx(self, given: object) -> ssl.SSLContext:
        # For TLS that is only preferred, PyMySQL would load all the system's certificates and then verify nothing.
        return given if isinstance(given, ssl.SSLContext) else _unverified_context()


def _unverified_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def create_engine(source: "MySqlSource", given: dict[str, Any]) -> sa.Engine:
    """Without a pool, so that closing a connection closes it."""
    arguments = {
        **given,
        **source.tls.connect_arguments(),
        # As bytes, since PyMySQL would encode text as Latin-1.
        "password": source.password.encode(),
        "charset": source.charset,
        "unix_socket": source.socket,
        "connect_timeout": source.connect_timeout,
        "program_name": "dq-core",
    }
    url = sa.URL.create("mysql+pymysql", source.user, None, source.host, source.port, source.database)
    engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments, hide_parameters=True)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, _positional: object, named: dict[str, Any]) -> _Connection:
        connection = _Connection(**named)
        # Before 1.2, PyMySQL goes on in clear text when the server offers no TLS.
        if source.tls.required and not _is_encrypted(connection):
            connection.close()
            raise pymysql.OperationalError(2026, "TLS is required, but the server does not offer it")
        return connection

    return engine


def _is_encrypted(connection: _Connection) -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        return any(cipher for _, cipher in cursor.fetchall())
