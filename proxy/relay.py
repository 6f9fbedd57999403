"""Streaming both ways as bytes arrive, for whatever policy does not enforce."""

import aiohttp

from holdgate.proxy.credentials import Caller
from holdgate.proxy.exchange import Attendance, Exchange, Headers
from holdgate.proxy.problems import unreadable
from holdgate.proxy.routes import Route
from holdgate.proxy.upstream import Buffered, Upstream, returned_headers


class Copy:
    """What an agent in shadow was sent, to be recorded afterwards."""

    def __init__(self, limit: int) -> None:
        self.status = 0
        self.headers: Headers = []
        self._limit = limit
        self._chunks: list[bytes] = []
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size <= self._limit:
            self._chunks.append(chunk)

    def response(self) -> Buffered | None:
        if self._size > self._limit:
            raise unreadable(f"the response was too large to record: over {self._limit} bytes")
        return Buffered(self.status, self.headers, b"".join(self._chunks)) if self._size else None


async def relay(
    upstream: Upstream, exchange: Exchange, caller: Caller, route: Route, enforced: bool, copy: Copy | None
) -> None:
    first = await exchange.chunk()
    body = first if exchange.request_read else exchange.rest(first)
    with Attendance(exchange, upstream.overdue):
        async with await upstream.open(exchange, caller, route, body) as response:
            if enforced and 300 <= response.status < 400:
                raise unreadable(
                    f"the provider answered with a redirect ({response.status}), which is not followed"
                )
            headers, content = returned_headers(response), response.content
            if copy:
                copy.status, copy.headers = response.status, headers
            await exchange.start(response.status, headers)
            more = True
            while more:
                try:
                    chunk = await content.readany()
                except (aiohttp.ClientError, OSError):
                    return  # left unfinished, so the server drops the connection and no part looks whole
                if copy:
                    copy.add(chunk)
                more = not content.at_eof()
                await exchange.write(chunk, more)
