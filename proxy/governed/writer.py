"""The one writer to a governed agent. It knows what the agent has been sent so far."""

import asyncio
from collections.abc import Callable

from holdgate.proxy.config import ProxyConfig
from holdgate.proxy.http.exchange import Exchange, Headers
from holdgate.proxy.http.problems import unreadable
from holdgate.proxy.upstream.answer import Buffered
from holdgate.proxy.wire import Unreadable, decode_body, frames
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.keepalive import Keepalives
from holdgate.proxy.wire.live import safe_prefix
from holdgate.schemas.calls import WireFormat
from holdgate.schemas.problems import Problem

Transform = Callable[[bytes], bytes]
"""Rewrites whole events of a stream, in order, on their way to the agent."""


class AgentWriter:
    __slots__ = (
        "_config",
        "_exchange",
        "_keepalives",
        "_patient",
        "_transform",
        "_unstream",
        "_wire_format",
        "forwarded",
        "live",
        "resumed",
    )

    def __init__(self, config: ProxyConfig, exchange: Exchange, wire_format: WireFormat, live: bool) -> None:
        self.live = live
        """Whether a stream's text goes out before the verdict."""
        self.forwarded = 0
        """How many bytes from the start of the current response's body the agent has. Always whole events."""
        self.resumed = False
        """The request continues a cut stream, and its agent has the start of the answer already."""
        self._config = config
        self._exchange = exchange
        self._wire_format = wire_format
        self._transform: Transform | None = None
        self._unstream: Transform | None = None
        self._keepalives: Keepalives | None = None
        self._patient = not config.hold_keepalive

    @property
    def started(self) -> bool:
        """Whether the 200 has gone out, so that a refusal can only be an error event."""
        return self._exchange.started

    @property
    def keepalive_s(self) -> float | None:
        """How often a held stream needs `keep_alive`, if at all."""
        wanted = self.live or (self._config.hold_keepalive and not self._unstream)
        return self._config.keepalive_ms / 1000 if wanted else None

    @property
    def lacks_start(self) -> bool:
        """Whether `catch_up` could send anything."""
        return self.live and not (self.started or self.forwarded)

    def resume(self, remainder: Transform) -> None:
        """The current response passes through `remainder`, which leaves out what the agent has."""
        self.resumed, self._transform = True, remainder

    def unstream(self, as_json: Transform) -> None:
        """The agent gets the last response whole, as `as_json` makes it of the stream that it would have got."""
        self.live, self._unstream = False, as_json

    def add_transform(self, transform: Transform) -> None:
        """The current response passes through it last."""
        first = self._transform
        self._transform = (lambda events: transform(first(events))) if first else transform

    def next_response(self, transform: Transform | None) -> None:
        """What is forwarded from now on is another response of the provider's, and passes through `transform`."""
        self.forwarded, self._transform = 0, transform

    async def start(self, headers: Headers) -> None:
        """Sends a stream's 200, unless it has gone out."""
        if not self._exchange.started:
            self._exchange.late_refusal = self._error_event
            await self._exchange.start(200, [header for header in headers if header[0] != b"content-length"])

    async def catch_up(self, response: Buffered, hold_id: str) -> None:
        """Gives an agent that rejoins a held stream what live mode lets through of it."""
        if response.encoding():
            return
        if size := await asyncio.to_thread(safe_prefix, self._wire_format, response.body):
            await self.start([*response.headers, (b"x-holdgate-id", hold_id.encode())])
            await self.forward(response.body[:size])
        else:
            self._live_keepalives().expect(response.body)

    async def forward(self, events: bytes) -> None:
        """Sends the next whole events of the current response, on a stream that has started."""
        self.forwarded += len(events)
        await self.write(self._transform(events) if self._transform else events)

    async def write(self, events: bytes, more: bool = True) -> None:
        """Sends whole events that are already as the agent should see them."""
        if self.live:
            try:
                events = (self._keepalives or self._live_keepalives()).passing(events)
            except Unreadable as error:
                raise unreadable(str(error)) from None
        if events or not more:
            await self._exchange.write(events, more)

    async def keep_alive(self, hold_id: str) -> None:
        """Call it as a hold begins, and then every `keepalive_s`."""
        if self._patient and not self.started:
            self._patient = False  # a hold that ends within one interval can still have its own status
            return
        adapter = ADAPTERS[self._wire_format]
        kind = frames.CONTENT_TYPE if adapter.binary else b"text/event-stream"
        await self.start(
            [(b"content-type", kind), (b"cache-control", b"no-cache"), (b"x-holdgate-id", hold_id.encode())]
        )
        await self._exchange.write(self._live_keepalives().next() if self.live else adapter.ping)

    async def finish(self, response: Buffered, id: str = "") -> None:
        """Sends whatever of the current response the agent lacks, and ends the answer. `id` is its verdict's."""
        if id and not self.started:
            response = response._replace(headers=[*response.headers, (b"x-holdgate-id", id.encode())])
        if not (self.started or self._transform or self._unstream):
            await self._exchange.respond(response.status, response.headers, response.body)
            return
        rest = decode_body(response.body, response.encoding(), self._config.max_body)[self.forwarded :]
        if self._unstream:
            body = await asyncio.to_thread(self._unstream, self._transform(rest) if self._transform else rest)
            headers = [header for header in response.with_body(body).headers if header[0] != b"content-type"]
            await self._exchange.respond(200, [*headers, (b"content-type", b"application/json")], body)
            return
        await self.start(response.with_body(rest).headers)
        await self.write(self._transform(rest) if self._transform else rest, more=False)

    async def refuse(self, problem: Problem) -> None:
        """With the problem's status, or after the 200 with the error event that stops each client."""
        await self._exchange.refuse(problem)

    def _error_event(self, problem: Problem) -> bytes:
        return ADAPTERS[self._wire_format].error_event(problem, self._exchange.header(b"user-agent") or b"")

    def _live_keepalives(self) -> Keepalives:
        if self._keepalives is None:
            # Claude Code counts only deltas, and leaves an empty block out of its history. An SDK would keep it.
            may_fill = (self._exchange.header(b"user-agent") or b"").startswith(b"claude-cli/")
            adapter = ADAPTERS[self._wire_format]
            self._keepalives = adapter.keepalives(adapter.ping, may_fill)
        return self._keepalives
