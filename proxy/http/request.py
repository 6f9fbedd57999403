"""An agent's request to a model, read only as far as something needs it."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from hashlib import sha256
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from holdgate.proxy.http.exchange import Exchange
from holdgate.proxy.upstream.answer import Buffered, content_encoding
from holdgate.proxy.upstream.client import Rewritten
from holdgate.proxy.wire import Declared, Unreadable, continuation, declared_in_request, decode_body, values
from holdgate.proxy.wire.gist import RESEND_FIELDS, RETRY_FIELDS, gist
from holdgate.proxy.wire.memory import metered
from holdgate.schemas.conversation import SESSION_HEADER, USER_HEADER

_INLINE_BYTES = 256 * 1024
_ID_HEADERS = (USER_HEADER.encode(), SESSION_HEADER.encode())

T = TypeVar("T")


class ModelRequest:
    __slots__ = ("_declared", "_exchange", "_gist", "_limit", "_models", "body")

    def __init__(self, exchange: Exchange, body: bytes, limit: int) -> None:
        """`limit` is the most bytes that the body may inflate to."""
        self.body = body
        self._exchange = exchange
        self._limit = limit
        self._gist = b""
        self._declared: Declared | None = None
        self._models: list[str] | None = None

    async def fingerprint(self) -> bytes:
        """Equal only for requests to which the same response can be delivered. Codex reorders keys as it retries."""
        return await self.read_aside(
            self.body,
            self.encoding(),
            lambda: self._digest(self._exchange.query, gist(self._decoded_if_possible(), RETRY_FIELDS)),
        )

    async def asks_for_stream(self) -> bool:
        return await self.read_aside(
            self.body, self.encoding(), lambda: continuation.asks_for_stream(self._decoded_if_possible())
        )

    async def gist(self) -> bytes:
        """Equal also for the request as a client resends it, streamed or not."""
        if not self._gist:
            self._gist = await self.read_aside(self.body, self.encoding(), self._digest_gist)
        return self._gist

    async def stem(self) -> tuple[bytes, int]:
        """Equal also for the request as a client continues it after a cut stream, and the length of its history."""

        def read() -> tuple[bytes, int]:
            stem, turns = continuation.stem(self._decoded_if_possible())
            return (self._digest_stem(stem), turns) if stem else (b"", 0)

        return await self.read_aside(self.body, self.encoding(), read)

    async def continuations(self, lengths: Collection[int]) -> list[tuple[bytes, str]]:
        """The stems of those lengths that this request could continue, each with the text that it appends."""

        def read() -> list[tuple[bytes, str]]:
            found = continuation.continuations(self._decoded_if_possible(), lengths)
            return [(self._digest_stem(stem), had) for stem, had in found if stem]

        return await self.read_aside(self.body, self.encoding(), read)

    async def declared(self) -> Declared:
        """Raises Unreadable where the tools cannot be known."""
        return self._declared or await self.read_aside(self.body, self.encoding(), self._read_declared)

    async def models(self) -> list[str]:
        """Each that a provider could take the body to name."""
        if self._models is None:
            await self.read_parsed(lambda views, declared: None)
        return self._models or []

    async def read_parsed(self, read: Callable[[Sequence[Any], Declared], T]) -> T:
        """`read` gets each view of the JSON, or none if it is unreadable. Nothing need then be parsed again."""

        def parse() -> T:
            try:
                views = values.parse_views(self._decoded_if_possible())
            except (ValueError, Unreadable):
                self._models = []
                return read((), Declared())
            self._declared, self._models = Declared(views), _models_in(views)
            return read(views, self._declared)

        return await self.read_aside(self.body, self.encoding(), parse)

    async def read_aside(self, body: bytes, encoding: str, read: Callable[[], T]) -> T:
        """Reads this request's body or its response's.

        A large or compressed one is read in a thread, so that other requests keep moving. What it inflates and
        parses to is drawn from the allowance for that long.
        """
        if not encoding and len(body) <= _INLINE_BYTES:
            return read()
        return await asyncio.to_thread(self._read_metered, read)

    async def read_aside_with(self, response: Buffered, read: Callable[[], T]) -> T:
        """For a reading of both bodies."""
        larger = max(self.body, response.body, key=len)
        return await self.read_aside(larger, self.encoding() or response.encoding(), read)

    def _read_metered(self, read: Callable[[], T]) -> T:
        if not (allowance := self._exchange.allowance):
            return read()
        before = allowance.drawn
        try:
            return metered(read, self._exchange.draw)
        finally:
            allowance.give_back(max(allowance.drawn - before, 0))

    def _read_declared(self) -> Declared:
        try:
            body = self.decoded()
        except Unreadable:
            if not self.body.startswith(b"{"):  # a provider ignores a coding that it does not know
                raise Unreadable(
                    "the request cannot be decompressed within --max-body, so its tools are unknown"
                ) from None
            body = self.body
        return declared_in_request(body)

    def _digest_gist(self) -> bytes:
        query = parse_qsl(self._exchange.query, keep_blank_values=True, encoding="latin-1")
        try:
            body = gist(self.decoded())
        except Unreadable:
            body = self.body
        return self._digest(repr(sorted(pair for pair in query if pair[0] not in RESEND_FIELDS)), body)

    def _digest_stem(self, stem: bytes) -> bytes:
        return self._digest(f"{self._exchange.query}\nstem", stem)

    def _decoded_if_possible(self) -> bytes:
        try:
            return self.decoded()
        except Unreadable:
            return self.body

    def _digest(self, query: str, body: bytes) -> bytes:
        digest = sha256(f"{self._exchange.method} {self._exchange.path}?{query}\n".encode())
        # One key serves many people. What was decided for one of them must not go to another who writes the same.
        if any(ids := [self._exchange.header(name) or b"" for name in _ID_HEADERS]):
            digest = sha256(b"\n".join((b"for", *ids, digest.digest())))
        digest.update(body)
        return digest.digest()

    def encoding(self) -> str:
        return "" if isinstance(self.body, Rewritten) else content_encoding(self._exchange.headers)

    def decoded(self) -> bytes:
        return decode_body(self.body, self.encoding(), self._limit)


def _models_in(views: Sequence[Any]) -> list[str]:
    """Some servers take a key in any letter case."""
    fields = (field for view in views if isinstance(view, dict) for field in view.items())
    named = (values.as_text(value) for key, value in fields if key.lower() == "model")
    return [values.well_formed(name) for name in dict.fromkeys(named) if name]
