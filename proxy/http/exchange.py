"""One request from an agent and its answer, over raw ASGI."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, MutableMapping
from io import BytesIO
from typing import Any

from holdgate.proxy.http.errors import Manner, refusal
from holdgate.schemas.problems import Problem, RefusalError
from holdgate.streams.buffers import Allowance, OverBudgetError

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

_PIECE_BYTES = 64 * 1024
_WATCH_AFTER_S = 0.2


class AgentGoneError(Exception):
    pass


class Exchange:
    __slots__ = (
        "_gone",
        "_peeked",
        "_receive",
        "_send",
        "allowance",
        "headers",
        "late_refusal",
        "manner",
        "method",
        "path",
        "query",
        "request_read",
        "started",
        "status",
    )

    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode("latin-1")
        """Not percent-decoded: the path that is checked is the very one that is forwarded."""
        self.query: str = scope["query_string"].decode("latin-1")
        self.headers: Headers = scope["headers"]
        self.allowance: Allowance | None = None
        """Set once the org is known."""
        self.manner: Manner = ""
        self.request_read = False
        self.started = False
        self.late_refusal: Callable[[Problem], bytes] | None = None
        """Set where an answer that has begun can still end in a refusal."""
        self.status = 499
        """Until there is an answer: the number by which proxies count a client that left first."""
        self._peeked: bytes | None = None
        self._receive = receive
        self._send = send
        self._gone: asyncio.Task[None] | None = None

    def header(self, name: bytes) -> bytes | None:
        for found, value in self.headers:
            if found == name:
                return value
        return None

    def draw(self, size: int) -> None:
        """Counts bytes that stay in memory for this exchange, or raises RefusalError."""
        if self.allowance:
            try:
                self.allowance.draw(size)
            except OverBudgetError as error:
                raise RefusalError(error.status, str(error), "over_quota") from None

    def release(self) -> None:
        """Gives back all that was drawn."""
        if self.allowance:
            self.allowance.release()

    async def peek(self, limit: int) -> bytes:
        """The whole body, which `chunk` or `body` then gives again."""
        self._peeked = await self.body(limit)
        return self._peeked

    async def chunk(self) -> bytes:
        if (peeked := self._peeked) is not None:
            self._peeked = None
            if self.allowance:  # the caller draws for what it keeps
                self.allowance.give_back(len(peeked))
            return peeked
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise AgentGoneError
        self.request_read = not message.get("more_body", False)
        return message.get("body", b"")  # type: ignore[no-any-return]

    async def body(self, limit: int) -> bytes:
        """A declared length is drawn at once, or many uploads would each get a part and none could finish."""
        if (peeked := self._peeked) is not None:
            self._peeked = None
            return peeked
        body, drawn = BytesIO(), 0
        size = int(self.header(b"content-length") or 0)
        while size <= limit:
            if size > drawn:
                self.draw(size - drawn)
                drawn = size
            if self.request_read:
                return body.getvalue()
            body.write(await self.chunk())
            size = body.tell()
        raise RefusalError(413, f"the request body is over the limit of {limit} bytes", "not_allowed")

    async def rest(self, first: bytes) -> AsyncIterator[bytes]:
        yield first
        while not self.request_read:
            yield await self.chunk()

    def gone(self) -> asyncio.Task[None]:
        """Completes when the agent hangs up. Only once the request is read, since it reads on."""
        if self._gone is None:
            self._gone = asyncio.create_task(self._wait_for_disconnect())
        return self._gone

    async def _wait_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def start(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.started, self.status = True, status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, more: bool = True) -> None:
        """Large data goes out as the agent reads it, and counts against the allowance meanwhile."""
        if len(data) > _PIECE_BYTES:
            if self.allowance:
                self.allowance.cover(len(data))
            for start in range(0, len(data), _PIECE_BYTES):
                await self.write(data[start : start + _PIECE_BYTES])
            data = b""
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, more=False)

    async def refuse(self, problem: Problem, retryable: bool = False) -> None:
        """Any other answer that has begun is left unfinished, so that no part of it looks whole."""
        if self.started:
            if self.late_refusal:
                await self.write(self.late_refusal(problem), more=False)
            return
        status, headers, body = refusal(problem, self.headers, self.manner)
        if retryable:
            headers["x-should-retry"] = "true"
        await self.respond(status, [(k.encode(), v.encode()) for k, v in headers.items()], body)


class HangUpWatch:
    """Turns the agent's hanging up into AgentGoneError inside the block, so that the provider stops too.

    The watch starts late, so that a quick exchange does not pay for a task.
    """

    __slots__ = ("_exchange", "_task", "_timer", "_tripped", "_watching")

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._watching = True
        self._tripped = False

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        self._watch_later()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._watching = False
        self._timer.cancel()
        if self._tripped and self._task and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise AgentGoneError from None

    def _watch_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_WATCH_AFTER_S, self._watch)

    def _watch(self) -> None:
        if self._exchange.request_read:
            self._exchange.gone().add_done_callback(self._trip)
        else:
            self._watch_later()

    def _trip(self, _: object) -> None:
        if self._watching and self._task:
            self._tripped = True
            self._task.cancel()
