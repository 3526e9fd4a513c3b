"""PyMySQL, set up for a source or a history store."""

import ssl
from collections.abc import Callable
from typing import Any

import pymysql

from dq_core.engines.mysql.source import MySqlSource


class _Connection(pymysql.Connection):
    def _create_ssl_ctx(self, given: object) -> ssl.SSLContext:
        # For TLS that is only preferred, PyMySQL would load all the system's certificates and then verify nothing.
        return given if isinstance(given, ssl.SSLContext) else _unverified_context()

    def close(self) -> None:
        # Or a result that was left unread would try to finish, and print a traceback, when it is collected.
        if unread := getattr(self, "_result", None):
            unread.unbuffered_active = False
        super().close()


def _unverified_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def connector(source: MySqlSource, **given: Any) -> Callable[[], Any]:
    """Raises UsageError for TLS files that cannot be used. Only calling the result connects."""
    arguments = {
        **given,
        **source.tls.connect_arguments(),
        "host": source.host,
        "port": source.port,
        "user": source.user,
        # As bytes, since PyMySQL would encode text as Latin-1.
        "password": source.password.encode(),
        "database": source.database,
        "charset": source.charset,
        "unix_socket": source.socket,
        "connect_timeout": source.connect_timeout,
        "program_name": "dq-core",
    }

    def connect() -> _Connection:
        connection = _Connection(**arguments)
        # Before 1.2, PyMySQL goes on in clear text when the server offers no TLS.
        if source.tls.required and not _is_encrypted(connection):
            connection.close()
            raise pymysql.OperationalError(2026, "TLS is required, but the server does not offer it")
        return connection

    return connect


def _is_encrypted(connection: _Connection) -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        return any(cipher for _, cipher in cursor.fetchall())
