"""Where a request to an upstream goes, and asking an upstream whether it takes its credential."""

import re
from typing import Literal, NamedTuple

import aiohttp
from yarl import URL

from holdgate.schemas.control import UpstreamAdded, UpstreamKind
from holdgate.streams.addresses import AddressGuard, AddressRefusedError
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.remotes.authorizing import authorizer_for
from holdgate.streams.remotes.credentials import CredentialError, open_credential
from holdgate.streams.remotes.requests import ask_once, cause_of

# Some SDKs of a provider end its base URL with what others start each path with.
_GOOGLES_VERSION = re.compile(r"/v1(?:alpha|beta1?)?$")
_ALSO_IN_PATHS = {
    "anthropic": re.compile(r"/v1$"),
    "azure": re.compile(r"/openai(?:/v1)?$"),
    "gemini": _GOOGLES_VERSION,
    "vertex": _GOOGLES_VERSION,
}
_CHEAP_PATHS: dict[UpstreamKind, str] = {
    "openai": "/v1/models",
    "anthropic": "/v1/models",
    "azure": "/openai/v1/models",
    "gemini": "/v1beta/models",
    "vertex": "/v1beta1/publishers/google/models",
    "bedrock": "/async-invoke?maxResults=1",
}


class Finding(NamedTuple):
    status: Literal["ok", "warning", "failure"]
    detail: str


def base_of(kind: UpstreamKind, url: str) -> str:
    base = str(URL(url)).rstrip("/")
    return _ALSO_IN_PATHS[kind].sub("", base) if kind in _ALSO_IN_PATHS else base


def path_at(kind: UpstreamKind, path: str) -> str:
    """What follows `base_of`, for an agent's path."""
    if kind == "openai":
        return path.removeprefix("/v1")
    return f"/openai{path}" if kind == "azure" and path.startswith("/v1/") else path


async def probe(upstream: UpstreamAdded, sealer: Sealer, guard: AddressGuard) -> Finding:
    """Makes one request that costs nothing. Its answer's body is never shown, since providers quote a key in it."""
    kind, own_guard = upstream.kind, guard if upstream.guarded else None
    url = URL(base_of(kind, upstream.url) + path_at(kind, _CHEAP_PATHS[kind]), encoded=True)
    origin, headers = url.origin(), {"anthropic-version": "2023-06-01"} if kind == "anthropic" else {}
    try:
        authorizer = authorizer_for(open_credential(sealer, upstream), kind, upstream.url, own_guard)
        headers |= {
            name.decode(): value.decode() for name, value in await authorizer.headers("GET", url, [], b"")
        }
        status, body = await ask_once(own_guard, "GET", str(url), headers)
    except CredentialError as error:
        return Finding("failure", str(error))
    except (aiohttp.ClientError, OSError, AddressRefusedError) as error:
        return Finding("failure", f"no answer from {origin} ({cause_of(error)})")
    has_credential = upstream.credential_kind != "none"
    if 200 <= status < 300:
        return Finding(
            "ok", f"{origin} {'accepts the credential' if has_credential else 'needs no credential'}"
        )
    if kind == "bedrock" and status == 403 and b"is not authorized to perform" in body:
        return Finding("ok", f"{origin} knows the credential, which may not list jobs. No model was tried")
    if status in (401, 403) or (status == 400 and b"API_KEY_INVALID" in body):
        if kind == "vertex" and upstream.credential_kind == "key" and b"CREDENTIALS_MISSING" in body:
            return Finding(
                "warning", f"{origin} answers, and lists no models for an API key, so that is not confirmed"
            )
        what = "refuses the credential" if has_credential else "wants a credential, and none is stored"
        return Finding("failure", f"{origin} {what} ({status})")
    return Finding(
        "warning", f"{origin} answers {status} to GET {url.path}, so nothing is confirmed: check the URL"
    )
