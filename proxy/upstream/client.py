"""Requests to the model provider."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import nullcontext
from dataclasses import dataclass

import aiohttp
from yarl import URL

from holdgate.proxy.http.credentials import AgentCredentials, is_credential, without_credentials
from holdgate.proxy.http.exchange import AgentGoneError, Exchange, HangUpWatch, Headers
from holdgate.proxy.http.problems import no_answer, unreadable
from holdgate.proxy.http.routes import Route
from holdgate.proxy.upstream import connections
from holdgate.proxy.upstream.answer import DESCRIBE_THE_BYTES, HOP_BY_HOP, Answer, Buffered
from holdgate.schemas.control import UpstreamAdded, UpstreamKind
from holdgate.schemas.problems import RefusalError
from holdgate.streams.addresses import AddressRefusedError
from holdgate.streams.remotes.authorizing import Authorizer
from holdgate.streams.remotes.credentials import CredentialError
from holdgate.streams.remotes.upstreams import path_at

_NOT_FORWARDED = HOP_BY_HOP | {
    b"host",
    b"expect",
    b"x-holdgate-key",
    b"x-holdgate-user",
    b"x-holdgate-session",
    b"x-holdgate-wait",
}
_NOT_WHEN_INSPECTED = _NOT_FORWARDED | {
    b"content-length",
    b"accept-encoding",
    b"range",
    b"if-range",
    b"if-none-match",
}
# Under the agent's idempotency key, a provider would give its first response again.
_NOT_WHEN_REWRITTEN = _NOT_WHEN_INSPECTED | DESCRIBE_THE_BYTES | {b"idempotency-key"}
_OF_THE_ACCOUNT = frozenset(
    b"openai-organization openai-project x-goog-user-project x-amz-date x-amz-content-sha256".split()
)
"""They belong with the agent's credential, or with its signature."""
_PIECE_BYTES = 512 * 1024
_NO_DEADLINE = nullcontext()

RequestBody = bytes | AsyncIterator[bytes]


class Rewritten(bytes):
    """A request's body that the proxy wrote, uncompressed, in place of the agent's."""


@dataclass(frozen=True, slots=True, eq=False)
class Upstream:
    """One provider: a named upstream, or one that a flag gives."""

    kind: UpstreamKind
    base_url: str
    session: aiohttp.ClientSession
    authorizer: Authorizer
    max_body: int
    added: UpstreamAdded | None = None

    async def open(
        self, exchange: Exchange, caller: AgentCredentials, route: Route, body: RequestBody, inspected: bool
    ) -> Answer:
        """Sends the agent's request with this body, and returns once the headers are in. Raises RefusalError.

        An `inspected` answer is asked for whole and uncompressed, and is never a redirect. Its request may have
        another body than the agent's. Call this and read the answer inside a HangUpWatch.
        """
        url, dropped = (
            self._url(exchange, caller, route),
            _NOT_WHEN_INSPECTED if inspected else _NOT_FORWARDED,
        )
        headers = _kept(exchange, caller, _NOT_WHEN_REWRITTEN if type(body) is Rewritten else dropped)
        if inspected:
            headers.append((b"accept-encoding", b"identity"))
        if not caller.own_credential:
            headers += await self._credential(exchange.method, url, headers, body)
        large = False
        if inspected and isinstance(body, bytes) and (large := len(body) > _PIECE_BYTES):
            headers.append((b"content-length", b"%d" % len(body)))
            body = _in_pieces(body)
        try:
            # aiohttp's wait for the answer starts only once the provider has taken the whole request.
            async with asyncio.timeout(connections.SILENCE_S) if large else _NO_DEADLINE:
                response = await self.session.request(
                    exchange.method,
                    url,
                    headers=[(name.decode(), _as_text(value)) for name, value in headers],
                    data=body or None,
                    allow_redirects=False,
                )
        except AddressRefusedError as error:
            raise no_answer(str(error)) from None
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error.__cause__, AgentGoneError):  # in the middle of its upload
                raise AgentGoneError from None
            raise connections.refusal_for(error) from None
        if (status := response.status) < 200:
            response.close()
            raise no_answer("it is not HTTP")
        if inspected and 300 <= status < 400:
            response.close()
            raise unreadable(f"the provider answered with a redirect ({status}), which cannot be inspected")
        answer = Answer(response, exchange)
        return await answer.without(self.authorizer.secrets()) if self.added and status >= 300 else answer

    async def fetch(
        self, exchange: Exchange, caller: AgentCredentials, route: Route, body: bytes
    ) -> Buffered:
        """The whole response, or a refusal: never a part of one."""
        with HangUpWatch(exchange), await self.open(exchange, caller, route, body, inspected=True) as answer:
            return await answer.whole(self.max_body)

    def _url(self, exchange: Exchange, caller: AgentCredentials, route: Route) -> URL:
        target, query = path_at(self.kind, route.path_of(exchange)), exchange.query
        if query and not caller.own_credential:
            query = without_credentials(query)
        if query:
            target += f"?{_as_text(query.encode('latin-1'))}"
        return URL(self.base_url + target, encoded=True)

    async def _credential(self, method: str, url: URL, headers: Headers, body: RequestBody) -> Headers:
        """A body that is to be signed must have been read whole."""
        try:
            return await self.authorizer.headers(
                method, url, headers, body if isinstance(body, bytes) else b""
            )
        except CredentialError as error:
            raise unusable(self.added.name if self.added else self.kind, error) from None


def unusable(name: str, error: Exception) -> RefusalError:
    return RefusalError(502, f"the upstream {name} cannot be used: {error}", "unavailable")


def _kept(exchange: Exchange, caller: AgentCredentials, dropped: frozenset[bytes]) -> Headers:
    secret, own = caller.secret, caller.own_credential
    return [
        (name, value)
        for name, value in exchange.headers
        if name not in dropped
        and secret not in value
        and (own or not (name in _OF_THE_ACCOUNT or is_credential(name, value)))
    ]


def _as_text(value: bytes) -> str:
    """aiohttp writes only UTF-8. Such a value goes out unchanged, and any other is taken for Latin-1."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


async def _in_pieces(body: bytes) -> AsyncIterator[bytes]:
    """Given whole, a body would be copied whole into the connection's buffer."""
    for start in range(0, len(body), _PIECE_BYTES):
        yield body[start : start + _PIECE_BYTES]
