"""The PyODPS client, with nothing that decides where a request goes taken from the environment."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import odps

from dq_core.engines.maxcompute.roles import RoleAccount
from dq_core.engines.maxcompute.source import MaxComputeSource

# Ours are the only retries, or the two would multiply. PyODPS would wait 120 s for a silent host.
_OPTIONS = {"retry_times": 0, "connect_timeout": 10, "read_timeout": 60}


class _Client(odps.ODPS):  # type: ignore[misc]
    # PyODPS's property falls back on the variable QUOTA_NAME. Each job is given the connection's own.
    quota_name = None

    def is_schema_namespace_enabled(self, settings: Mapping[str, str] | None = None) -> bool:
        """Answers from the job's hints, which project.py has set. PyODPS would ask the service again."""
        return (settings or {}).get("odps.namespace.schema") == "true"


def new_client(source: MaxComputeSource) -> Any:
    client = _Client(
        _account(source),
        project=source.project,
        endpoint=source.endpoint,
        schema=source.schema,
        # Any name, where there is none, keeps ODPS_REGION_NAME from being read.
        region_name=region_of(source) or "cn",
        # Never used, as a Logview URL holds a token; naming one saves a request.
        logview_host=source.endpoint,
        # Or the keys become the defaults of every later client in the process.
        overwrite_global=False,
    )
    # Afterwards, since the constructor takes ODPS_TUNNEL_ENDPOINT and ODPS_NAMESPACE in place of None.
    client.tunnel_endpoint = source.tunnel_endpoint
    client.namespace = client.rest.namespace = None
    return client


def client_options(source: MaxComputeSource) -> dict[str, object]:
    """PyODPS's options for every call. The newer signature needs a region; the older one does not."""
    return _OPTIONS | {"enable_v4_sign": bool(region_of(source))}


def region_of(source: MaxComputeSource) -> str | None:
    """The connection's `region`, else the one in its endpoint, as in service.cn-hangzhou-vpc.maxcompute..."""
    named = re.match(r"service\.(\w+-[\w-]+?)(-internal|-intranet|-vpc)?\.", urlsplit(source.endpoint).hostname or "")
    return source.region or (named[1] if named else None)


def _account(source: MaxComputeSource) -> Any:
    sign_in = source.sign_in
    if sign_in.auth_type != "access_key":
        return RoleAccount(sign_in)
    keys = sign_in.access_key_id, sign_in.access_key_secret
    return (
        odps.accounts.StsAccount(*keys, sign_in.sts_token) if sign_in.sts_token else odps.accounts.AliyunAccount(*keys)
    )
