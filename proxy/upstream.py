"""Requests to the model provider."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import aiohttp
from yarl import URL

from holdgate.proxy.config import ProxyConfig
from holdgate.proxy.credentials import CREDENTIAL_HEADERS, Caller
from holdgate.proxy.exchange import Exchange, Headers
from holdgate.proxy.problems import RefusalError, unreadable
from holdgate.proxy.routes import Route

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_NOT_FORWARDED = _HOP_BY_HOP | {b"host", b"expect", b"x-holdgate-key"}
_NOT_WHEN_INSPECTED = _NOT_FORWARDED | {b"accept-encoding", b"range", b"if-range", b"if-none-match"}
_PROVIDER_ACCOUNT = frozenset((*CREDENTIAL_HEADERS, b"openai-organization", b"openai-project"))
_NOT_RETURNED = _HOP_BY_HOP | {b"alt-svc"}
_NOT_RETURNED_WHEN_BUFFERED = _NOT_RETURNED | {b"content-length"}


class Buffered(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    def encoding(self) -> str:
        return content_encoding(self.headers)


def content_encoding(headers: Headers) -> str:
    return ",".join([value.decode("latin-1") for name, value in headers if name == b"content-encoding"])


class Upstream:
    def __init__(self, config: ProxyConfig) -> None:
        self._config = config
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=900),
            cookie_jar=aiohttp.DummyCookieJar(),  # one tenant's cookies must not reach another's request
            auto_decompress=False,
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        )

    async def open(
        self,
        exchange: Exchange,
        caller: Caller,
        route: Route,
        body: bytes | AsyncIterator[bytes],
        inspected: bool,
    ) -> aiohttp.ClientResponse:
        provider = self._config.anthropic if route.anthropic else self._config.openai
        path = exchange.path if route.anthropic else exchange.path.removeprefix("/v1")
        url = URL(f"{provider.base_url}{path}{'?' if exchange.query else ''}{exchange.query}", encoded=True)
        dropped = _NOT_WHEN_INSPECTED if inspected else _NOT_FORWARDED
        headers = [
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in exchange.headers
            if name not in dropped
            and (caller.own_credential or name not in _PROVIDER_ACCOUNT)
            and caller.secret not in value
        ]
        if inspected:
            headers.append(("accept-encoding", "identity"))
        if provider.key and not caller.own_credential:
            headers.append(
                ("x-api-key", provider.key)
                if route.anthropic
                else ("authorization", f"Bearer {provider.key}")
            )
        try:
            return await self._session.request(
                exchange.method, url, headers=headers, data=body or None, allow_redirects=False
            )
        except (aiohttp.ClientError, OSError) as error:
            raise RefusalError(
                502, f"no answer from the provider ({type(error).__name__})", "unavailable"
            ) from None

    async def fetch(self, exchange: Exchange, caller: Caller, route: Route, body: bytes) -> Buffered:
        """The whole response, or a refusal: never a part of one."""
        limit = self._config.max_body
        async with await self.open(exchange, caller, route, body, inspected=True) as response:
            if 300 <= response.status < 400:
                raise unreadable(
                    f"the provider answered with a redirect ({response.status}), which cannot be inspected"
                )
            chunks, size, declared = [], 0, response.content_length or 0
            try:
                while max(size, declared) <= limit and (chunk := await response.content.readany()):
                    chunks.append(chunk)
                    size += len(chunk)
            except (aiohttp.ClientError, OSError):
                raise unreadable("the provider's response was cut off before its end") from None
            if max(size, declared) > limit:
                raise unreadable(f"the provider's response is over the limit of {limit} bytes (--max-body)")
            return Buffered(response.status, returned_headers(response, buffered=True), b"".join(chunks))

    async def close(self) -> None:
        await self._session.close()


def returned_headers(response: aiohttp.ClientResponse, buffered: bool) -> Headers:
    dropped = _NOT_RETURNED_WHEN_BUFFERED if buffered else _NOT_RETURNED
    return [(lower, value) for name, value in response.raw_headers if (lower := name.lower()) not in dropped]
