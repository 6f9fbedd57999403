"""Requests to the model provider."""

from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from holdgate.proxy.client import FAILURES, Answer, Client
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
        self._anthropic, self._openai = Client(config.anthropic.base_url), Client(config.openai.base_url)

    async def open(
        self,
        exchange: Exchange,
        caller: Caller,
        route: Route,
        body: bytes | AsyncIterator[bytes],
        inspected: bool,
    ) -> Answer:
        if route.anthropic:
            provider, client, path = self._config.anthropic, self._anthropic, exchange.path
        else:
            provider, client, path = self._config.openai, self._openai, exchange.path.removeprefix("/v1")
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
        target = f"{path}?{exchange.query}" if exchange.query else path
        try:
            return await client.send(exchange.method, target, headers, body)
        except FAILURES as error:
            raise RefusalError(
                502, f"no answer from the provider ({type(error).__name__})", "unavailable"
            ) from None

    async def fetch(self, exchange: Exchange, caller: Caller, route: Route, body: bytes) -> Buffered:
        """The whole response, or a refusal: never a part of one."""
        limit = self._config.max_body
        status, headers, content, release = await self.open(exchange, caller, route, body, inspected=True)
        try:
            if 300 <= status < 400:
                raise unreadable(
                    f"the provider answered with a redirect ({status}), which cannot be inspected"
                )
            chunks, size = [], 0
            declared = 0 if content.is_eof() else _declared_length(headers)
            while size <= limit and declared <= limit and (chunk := await content.readany()):
                chunks.append(chunk)
                size += len(chunk)
        except FAILURES:
            raise unreadable("the provider's response was cut off before its end") from None
        finally:
            release()
        if size > limit or declared > limit:
            raise unreadable(f"the provider's response is over the limit of {limit} bytes (--max-body)")
        return Buffered(status, returned_headers(headers, buffered=True), b"".join(chunks))

    async def close(self) -> None:
        await self._anthropic.close()
        await self._openai.close()


def _declared_length(headers: Iterable[tuple[bytes, bytes]]) -> int:
    return next((int(value) for name, value in headers if name.lower() == b"content-length"), 0)


def returned_headers(headers: Iterable[tuple[bytes, bytes]], buffered: bool) -> Headers:
    dropped = _NOT_RETURNED_WHEN_BUFFERED if buffered else _NOT_RETURNED
    return [(lower, value) for name, value in headers if (lower := name.lower()) not in dropped]
