"""The answer to an MCP client: one JSON body, or events once anything has had to go before it."""

from holdgate.engine.mcp.messages import Message, progress
from holdgate.proxy.http.exchange import Exchange, Headers
from holdgate.proxy.mcp.remote import EVENT_STREAM
from holdgate.schemas.text import one_line

_STREAM_HEADERS = [(b"content-type", EVENT_STREAM.encode()), (b"x-accel-buffering", b"no")]


class ClientWriter:
    def __init__(self, exchange: Exchange) -> None:
        self.headers: Headers = [(b"cache-control", b"no-store")]
        self.has_ended = False
        self._exchange = exchange
        self._progress_count = 0

    def takes_progress(self, request: Message) -> bool:
        accepted = self._exchange.header(b"accept") or b""
        return EVENT_STREAM.encode() in accepted and bool(progress(request, 0, ""))

    async def tell_waiting(self, request: Message, approval_id: str) -> None:
        self._progress_count += 1
        text = f"Waiting for a person's approval, under the id {approval_id}"
        await self.event(b"", progress(request, self._progress_count, text))

    async def begin_stream(self) -> None:
        if not self._exchange.started:
            await self._exchange.start(200, self.headers + _STREAM_HEADERS)

    async def event(self, lines: bytes, message: bytes, is_last: bool = False) -> None:
        """Every event is framed anew, so a client finds in it only the message that was read."""
        await self.begin_stream()
        self.has_ended = is_last
        data = b"data: %s\n" % one_line(message) if message or b"id:" in lines else b""
        await self._exchange.write(lines + data + b"\n", more=not is_last)

    async def end(self, message: bytes = b"", status: int = 200) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        if not self._exchange.started:
            kind = [(b"content-type", b"application/json")] if message else []
            await self._exchange.respond(status, self.headers + kind, message)
        elif message:
            await self.event(b"", message, is_last=True)
        else:
            await self._exchange.write(b"", more=False)
