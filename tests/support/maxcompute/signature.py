"""Checks who sent a request."""

import base64
import hmac

from tests.support.maxcompute.errors import HttpError


def authenticate(request, access_id, secret, sts_token):
    credential, _, signature = request.headers.get("Authorization", "").removeprefix("ODPS ").rpartition(":")
    # Version 4 adds a date, a region, a service and a suffix, and derives its key from them.
    claimed_id, *key_scope = credential.split("/")
    if claimed_id != access_id:
        raise HttpError(401, "Unauthorized", f"ODPS-0410051:Invalid credentials - accessKeyId not found: {claimed_id}")
    key = ((key_scope[-1].removesuffix("_request") if key_scope else "") + secret).encode()
    for part in key_scope:
        key = hmac.digest(key, part.encode(), "sha256")
    if signature != base64.b64encode(hmac.digest(key, _signed_text(request).encode(), "sha1")).decode():
        raise HttpError(
            403, "SignatureNotMatch", "ODPS-0410042:Invalid signature value - User signature does not match"
        )
    if sts_token and request.headers.get("authorization-sts-token") != sts_token:
        raise HttpError(401, "Unauthorized", "ODPS-0410051:Invalid credentials - the STS token is wrong or absent")


def _signed_text(request):
    standard = [request.headers.get(name, "") for name in ("Content-MD5", "Content-Type", "Date")]
    own = sorted((name.lower(), value) for name, value in request.headers.items() if name.lower().startswith("x-odps-"))
    query = "&".join(f"{name}={value}" if value else name for name, value in sorted(request.query.items()))
    resource = f"{request.path}?{query}" if query else request.path
    return "\n".join([request.method, *standard, *(f"{name}:{value}" for name, value in own), resource])
