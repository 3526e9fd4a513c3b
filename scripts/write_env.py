"""`make .env`: writes fresh secrets for docker-compose.yml. Needs only the standard library."""

import base64
import os
import secrets
import sys

# In hex, so that they need no quoting in a URL, JSON or SQL.
_PASSWORDS = (
    *("ADMIN_PASSWORD", "JWT_SECRET", "API_SECRET_KEY"),
    *("POSTGRES_PASSWORD", "METADATA_PASSWORD", "HISTORY_PASSWORD"),
    *("MYSQL_ROOT_PASSWORD", "MYSQL_READER_PASSWORD"),
)
_HEADER = """\
# The databases take their passwords when their volumes are first made. Keep this file for as long as the volumes.
AIRFLOW_PORT=8080
MYSQL_PORT=13306
POSTGRES_PORT=15432
"""


def main(path: str) -> None:
    values = {name: secrets.token_hex(32 if name == "JWT_SECRET" else 16) for name in _PASSWORDS}
    values["FERNET_KEY"] = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_HEADER + "".join(f"{name}={value}\n" for name, value in values.items()))
    except FileExistsError:
        sys.exit(
            f"{path} exists, and new secrets would lock you out of the databases. Remove it first to start afresh."
        )
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main(sys.argv[1])
