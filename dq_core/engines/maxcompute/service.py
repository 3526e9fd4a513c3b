"""Calls to the service: retried while they may heal, and with faults sorted by their cause."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import odps
import tenacity
from odps.config import option_context

from dq_core.engines.base import without_secrets
from dq_core.engines.maxcompute.source import MaxComputeSource
from dq_core.errors import RuleError

T = TypeVar("T")

# Ours are the only retries, or the two would multiply. PyODPS would wait 120 s for a silent host.
_CLIENT_OPTIONS = {"retry_times": 0, "connect_timeout": 10, "read_timeout": 60}
_ATTEMPTS = 5
FIRST_RETRY_SECONDS = 0.25
_SIGN_IN_CODES = re.compile("Unauthorized|SignatureNotMatch|AccessKey|InvalidSecurityToken|Authenticat|ODPS-04100[345]")
_HEALING_CODES = re.compile("QuotaExceeded|SlotExceeded|QPSExceeded|FlowExceeded|DataVersionError|ODPS-0110141")


class Service:
    def __init__(self, source: MaxComputeSource) -> None:
        self._source = source

    @cached_property
    def client(self) -> Any:
        source = self._source
        keys = source.access_key_id, source.access_key_secret
        return odps.ODPS(
            odps.accounts.StsAccount(*keys, source.sts_token)
            if source.sts_token
            else odps.accounts.AliyunAccount(*keys),
            project=source.project,
            endpoint=source.endpoint,
            schema=source.schema,
            tunnel_endpoint=source.tunnel_endpoint,
            # Never used, as a Logview URL holds a token; naming one saves a request.
            logview_host=source.endpoint,
            # Or the keys become the defaults of every later client in the process.
            overwrite_global=False,
        )

    def call(self, request: Callable[[Any], T], *, attempts: int = _ATTEMPTS) -> T:
        """`request` is given the client, and must be safe to repeat."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, RuleError) and e.reason in RuleError.RETRYABLE),
            stop=tenacity.stop_after_attempt(attempts),
            wait=tenacity.wait_exponential(FIRST_RETRY_SECONDS) + tenacity.wait_random(0, FIRST_RETRY_SECONDS),
            reraise=True,
        )
        answer: T = retrying(self._attempt, request)
        return answer

    def _attempt(self, request: Callable[[Any], T]) -> T:
        with self.translated():
            return request(self.client)

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            with option_context(_CLIENT_OPTIONS):
                yield
        except RuleError:
            raise
        # Beside its own errors, PyODPS lets those of requests and of its XML and JSON parsers escape.
        except Exception as error:
            raise self.fault(error) from None

    def fault(self, error: Exception, instance: str | None = None) -> RuleError:
        # Not str(error), which for a ParseError can itself raise.
        text = " ".join(str(error.args[0] if error.args else type(error).__name__).split())
        code = getattr(error, "code", None) or ""
        told = text if str(code) in text else f"{code}: {text}"
        reason = _reason(error, told)
        where = f"MaxCompute instance {instance}" if instance else "MaxCompute"
        if reason in ("connection", "bad_source"):
            where = f"cannot use {self._source.identity}"
        told = re.sub(r"token=[^\s&]+", "token=***", without_secrets(told, self._source.secrets))
        return RuleError(f"{where}: {told[:2000]}", reason)

    def is_finished(self, instance: str) -> bool:
        return self.call(lambda client: bool(client.get_instance(instance).is_terminated(retry=False)))

    def stop(self, instance: str) -> None:
        # Stopping a job that has just finished is an error.
        with suppress(RuleError):
            self.call(lambda client: client.stop_instance(instance), attempts=3)


def _reason(error: Exception, text: str) -> str:
    errors = odps.errors
    status = getattr(error, "status_code", None) or 0
    if not isinstance(error, errors.ODPSError) or isinstance(error, OSError | errors.ConnectTimeout):
        return "bad_source" if "CERTIFICATE_VERIFY_FAILED" in text else "connection"
    if status == 429 or status >= 500 or _HEALING_CODES.search(text):
        return "busy"
    if status == 401 or isinstance(error, errors.NoSuchProject) or _SIGN_IN_CODES.search(text):
        return "bad_source"
    if status == 403 or isinstance(error, errors.NoPermission):
        return "denied"
    if isinstance(error, errors.NoSuchObject | errors.NoSuchTable):
        return "no_table"
    if isinstance(error, errors.InternalServerError):
        # The same code also reports a plan that is too large, which never heals.
        return "bad_sql" if re.search("plan|too large|exceed", text, re.IGNORECASE) else "busy"
    return "full_scan" if "full scan with all partitions" in text else "bad_sql"
