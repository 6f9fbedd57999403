"""The one way to make an HTTP client for a service outside Holdgate.

aiohttp's own `trust_env` is left off. It reads the environment in a thread for every request, and it would
add the credentials in `.netrc` to tenants' requests.
"""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.request import getproxies_environment

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from holdgate.streams.addresses import AddressGuard


class ForwardProxyError(Exception):
    """A variable names a proxy that cannot be used. The message leaves out the value, which may hold a password."""


class GuardedResolver(AbstractResolver):
    """Checks the very addresses that are then connected to, so a name gains nothing by changing its answer."""

    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard
        # The loop's own few threads also resolve the brokers, and a slow name server could hold them all.
        self._thread = ThreadPoolExecutor(1, "guarded-resolve")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await asyncio.get_running_loop().run_in_executor(
            self._thread, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM
        )
        self._guard.check_addresses(host, [str(address[0]) for *_, address in found])
        numeric = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(
                hostname=host, host=str(address[0]), port=port, family=kind, proto=proto, flags=numeric
            )
            for kind, _, proto, _, address in found
        ]

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def client_session(destination: str | None, **options: Any) -> aiohttp.ClientSession:
    """For requests to `destination`'s host, through the forward proxy that the environment names for it.

    With None, it always connects directly. It keeps no cookies, which would link one tenant's request to another's.
    """
    proxy = forward_proxy_for(URL(destination)) if destination else None
    return aiohttp.ClientSession(proxy=proxy, cookie_jar=aiohttp.DummyCookieJar(), **options)


def forward_proxies() -> dict[str, URL]:
    """By the scheme that each serves, from `HTTP_PROXY` and `HTTPS_PROXY`. The lower-case spelling wins."""
    named = getproxies_environment()
    return {scheme: _proxy_url(scheme, named[scheme]) for scheme in ("http", "https") if scheme in named}


def forward_proxy_for(url: URL) -> URL | None:
    exempt = getproxies_environment().get("no", "").lower().replace(",", " ").split()
    return None if any(_covers(entry, url) for entry in exempt) else forward_proxies().get(url.scheme)


def forward_proxy_fault(error: BaseException) -> str:
    """Where the forward proxy is what failed, how. The error's own text could show the proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the forward proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "the forward proxy cannot be reached"
    if isinstance(error, aiohttp.ClientResponseError) and error.request_info.method == "CONNECT":
        return "the forward proxy's answer is not HTTP"
    return ""


def _proxy_url(scheme: str, text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    raise ForwardProxyError(f"{scheme.upper()}_PROXY must be an http or https address, as http://HOST:PORT")


def _covers(entry: str, url: URL) -> bool:
    """Whether one entry of `NO_PROXY` does. The standard library's reading knows no networks and no `*.`."""
    with suppress(ValueError):
        return ip_address(url.host or "") in ip_network(entry.strip("[]"), strict=False)
    host, name = (url.host_subcomponent or "").rstrip("."), entry.lstrip("*.").rstrip(".")
    return entry == "*" or any(f".{each}".endswith(f".{name}") for each in (host, f"{host}:{url.port}"))
