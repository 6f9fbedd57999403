"""HTTP to one provider, over aiohttp's pooled connections."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import NamedTuple

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict
from yarl import URL

FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError)

_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=900)


class Answer(NamedTuple):
    status: int
    headers: tuple[tuple[bytes, bytes], ...]
    content: aiohttp.StreamReader
    release: Callable[[], object]
    """Must be called. A connection with anything left to send or read is closed, and never used again."""


class Client:
    def __init__(self, base_url: str) -> None:
        self._base_url = base_url
        self._loop = asyncio.get_running_loop()
        self._connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            timeout=_TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),  # one tenant's cookies must not reach another's request
            auto_decompress=False,
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        )
        url = URL(base_url, encoded=True)
        self._base_path = url.raw_path.rstrip("/")
        self._origin = aiohttp.ClientRequest("GET", url, loop=self._loop)

    async def send(
        self, method: str, target: str, headers: list[tuple[str, str]], body: bytes | AsyncIterator[bytes]
    ) -> Answer:
        """`target` is a path and query, already encoded. Raises FAILURES. No redirect is followed."""
        if method == "POST" and isinstance(body, bytes):
            return await self._post(target, headers, body)
        response = await self._session.request(
            method,
            URL(self._base_url + target, encoded=True),
            headers=headers,
            data=body or None,
            allow_redirects=False,
        )
        return Answer(response.status, response.raw_headers, response.content, response.release)

    async def close(self) -> None:
        await self._session.close()

    async def _post(self, target: str, given: list[tuple[str, str]], body: bytes) -> Answer:
        """Nearly every request. A session would triple its cost, for nothing that it needs."""
        headers = CIMultiDict([("Host", self._origin.headers["Host"]), *given])
        headers["content-length"] = str(len(body))
        if from_url := self._origin.headers.get("Authorization"):
            headers.setdefault("Authorization", from_url)
        connection = await self._connector.connect(self._origin, [], _TIMEOUT)
        try:
            protocol = connection.protocol
            assert protocol is not None
            protocol.set_response_params(
                read_until_eof=True, auto_decompress=False, read_timeout=_TIMEOUT.sock_read
            )
            writer = StreamWriter(protocol, self._loop)
            await writer.write_headers(f"POST {self._base_path}{target} HTTP/1.1", headers)
            await writer.write(body, drain=False)  # a provider may answer before it has read everything
            protocol.start_timeout()
            head, content = await protocol.read()
            while head.code < 200 and head.code != 101:
                head, content = await protocol.read()
        except BaseException:
            connection.close()
            raise
        return Answer(head.code, head.raw_headers, content, partial(_release, connection))


def _release(connection: Connection) -> None:
    if (
        (transport := connection.transport)
        and not transport.is_closing()
        and transport.get_write_buffer_size()
    ):
        transport.abort()
        connection.close()
    else:
        connection.release()
