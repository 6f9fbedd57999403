"""Uvicorn writes an answer's head and body apart. Sent together, they cost one system call and one packet."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_WAITING_BYTES = 64 * 1024


class _Transport:
    """What is written within one turn of the event loop leaves at the start of the next."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self.is_closing = transport.is_closing
        self._transport = transport
        self._call_soon = loop.call_soon
        self._waiting = b""

    def write(self, data: bytes) -> None:
        if len(self._waiting) + len(data) > _MOST_WAITING_BYTES:  # so that flow control sees it at once
            self._flush()
            self._transport.write(data)
            return
        if not self._waiting:
            self._call_soon(self._flush)
        self._waiting += data

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, b""
        if waiting and not self.is_closing():
            self._transport.write(waiting)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class CoalescingProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Transport(transport, self.loop))
