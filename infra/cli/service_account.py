"""A service account's access token, by the JWT bearer grant (RFC 7523)."""

import json
import secrets
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from holdgate.infra.cli.output import read_input
from holdgate.infra.errors import UserError

Connect = Callable[[str], HTTPConnection]

_ASSERTION_S = 300
_RENEW_EARLY_S = 30
_tokens: dict[tuple[str, Path, str], tuple[str, float]] = {}


def access_token(issuer: str, key_file: Path, scopes: str, connect: Connect) -> str:
    """Kept in memory until shortly before it expires."""
    token, renew_at = _tokens.get((issuer, key_file, scopes), ("", 0))
    if time.monotonic() < renew_at:
        return token
    sign = _signer(key_file)
    discovery = _ask(connect, f"{issuer}/.well-known/openid-configuration")
    name, endpoint = str(discovery.get("issuer")), str(discovery.get("token_endpoint"))
    if name.rstrip("/") != issuer:
        raise UserError(f"--issuer: the identity provider calls itself {name}, not {issuer}")
    if not endpoint.startswith(("https://", f"{urlsplit(issuer).scheme}://")):
        raise UserError(f"--issuer: {issuer} names no token endpoint, or one without TLS")
    grant = "urn:ietf:params:oauth:grant-type:jwt-bearer"
    answer = _ask(connect, endpoint, {"grant_type": grant, "assertion": sign(name), "scope": scopes})
    token, seconds = str(answer.get("access_token", "")), answer.get("expires_in")
    life = seconds if isinstance(seconds, int) else 2 * _RENEW_EARLY_S
    _tokens[issuer, key_file, scopes] = token, time.monotonic() + life - _RENEW_EARLY_S
    return token


def _signer(key_file: Path) -> Callable[[str], str]:
    """Makes the account's assertion for an audience."""
    try:
        account = json.loads(read_input(key_file, 64 * 1024))
        key, key_id, user = RSAKey.import_key(account["key"]), str(account["keyId"]), str(account["userId"])
        if not key.is_private:
            raise ValueError
    except (ValueError, KeyError, TypeError, JoseError):
        raise UserError(
            f"{key_file} is not a service account's key file: expected JSON with keyId, userId "
            "and a private RSA key in key"
        ) from None

    def sign(audience: str) -> str:
        now = int(time.time())
        claims = {"iss": user, "sub": user, "aud": audience, "iat": now, "exp": now + _ASSERTION_S}
        return jwt.encode({"alg": "RS256", "kid": key_id}, claims | {"jti": secrets.token_hex(16)}, key)

    return sign


def _ask(connect: Connect, url: str, form: dict[str, str] | None = None) -> dict[str, Any]:
    try:
        parts, connection = urlsplit(url), connect(url)
        target = f"{parts.path}?{parts.query}".rstrip("?")
        if form:
            headers = {"content-type": "application/x-www-form-urlencoded"}
            connection.request("POST", target, urlencode(form), headers)
        else:
            connection.request("GET", target)
        with connection.getresponse() as response:
            answer = dict(json.load(response))
    except (OSError, HTTPException) as error:
        raise UserError(f"cannot reach the identity provider at {url}: {error}") from None
    except (ValueError, TypeError):
        raise UserError(f"{url} did not answer with a JSON object: see --issuer") from None
    if response.status != 200:
        cause = answer.get("error_description") or answer.get("error") or response.reason
        raise UserError(f"the identity provider refused at {url}: {cause} ({response.status})")
    return answer
