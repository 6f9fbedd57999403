"""One request to a remote MCP server, and the messages of its answer."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from holdgate.engine.mcp.answers import ServerError
from holdgate.proxy.http.exchange import Exchange
from holdgate.proxy.upstream.answer import without_secrets
from holdgate.proxy.upstream.connections import Sessions
from holdgate.proxy.wire.sse import fields
from holdgate.schemas.control import McpServerAdded
from holdgate.schemas.json_size import parsed_size
from holdgate.streams.addresses import AddressRefusedError
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.remotes.credentials import ApiKey, CredentialError, open_credential
from holdgate.streams.remotes.requests import cause_of

EVENT_STREAM = "text/event-stream"

_BLANK_LINE = re.compile(rb"(?>\r\n|\r|\n){2}")
_KEPT_LINE = re.compile(rb"(?:id|retry|event):[ -~]*+\Z|:")
"""Some clients end a line at other control characters too, so a comment loses its text."""
_PRINTABLE = re.compile(r"[ -~]*")
_EVENTS_A_TURN = 32


class NotSentError(ServerError):
    """The server has seen nothing of the request."""


class Event(NamedTuple):
    lines: bytes
    """Those that are not data, each with its line break."""
    data: bytes


@dataclass(frozen=True, slots=True, repr=False)
class RemoteServer:
    added: McpServerAdded
    url: URL
    session: aiohttp.ClientSession
    key: str

    @classmethod
    def of(cls, added: McpServerAdded, sealer: Sealer, sessions: Sessions) -> "RemoteServer":
        try:
            credential, session = open_credential(sealer, added), sessions.for_remote(added)
        except (CredentialError, AddressRefusedError) as error:
            raise NotSentError(f"cannot be used: {error}") from None
        return cls(added, URL(added.url), session, credential.key if isinstance(credential, ApiKey) else "")

    async def open(
        self, exchange: Exchange, headers: dict[str, str], body: bytes, limit: int
    ) -> "ServerAnswer":
        """It is never repeated, and no redirect is followed."""
        headers = headers | {"accept-encoding": "identity"}
        if body:
            headers["content-type"] = "application/json"
        if self.key:
            headers["authorization"] = f"Bearer {self.key}"
        try:
            response = await self.session.request(
                exchange.method, self.url, headers=headers, data=body or None, allow_redirects=False
            )
        except (AddressRefusedError, aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSentError(f"cannot be reached ({cause_of(error)})") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ServerError(f"gave no answer ({cause_of(error)})") from None
        return ServerAnswer(response, exchange, [self.key.encode()], limit)


class ServerAnswer:
    """It must be released. Nothing that it gives holds the credential, which a tool or an error may quote."""

    def __init__(
        self, response: aiohttp.ClientResponse, exchange: Exchange, secrets: Sequence[bytes], limit: int
    ) -> None:
        self.status = response.status
        self.is_stream = response.content_type == EVENT_STREAM and response.status == 200
        self.release = response.release
        self._response = response
        self._exchange = exchange
        self._secrets = secrets
        self._limit = limit
        self._drawn = 0

    def header(self, name: str) -> bytes:
        if not _PRINTABLE.fullmatch(value := self._response.headers.get(name, "")):
            raise ServerError(f"sent a header {name} that is not printable ASCII")
        return without_secrets(value.encode(), self._secrets)

    async def whole(self) -> bytes:
        body = bytearray()
        self._check_size(self._response.content_length or 0)
        while await self._read_into(body):
            pass
        return without_secrets(bytes(body), self._secrets)

    async def events(self) -> AsyncIterator[Event]:
        """One that the stream's end cuts off is dropped, as clients drop it."""
        unread, searched, count = bytearray(), 0, 0
        while await self._read_into(unread):
            counted = count
            while blank := _BLANK_LINE.search(unread, searched):
                block = without_secrets(bytes(unread[: blank.start()]), self._secrets)
                del unread[: blank.end()]
                searched, count = 0, count + 1
                lines = block.removeprefix(b"\xef\xbb\xbf").splitlines()
                kept = b"".join(found[0] + b"\n" for found in map(_KEPT_LINE.match, lines) if found)
                yield Event(kept, fields(b"\n".join(lines))[1].strip())
                if count % _EVENTS_A_TURN == 0:
                    await asyncio.sleep(0)
            searched = max(len(unread) - 3, 0)
            if count > counted and self._exchange.allowance:  # what is left is a part of the last chunk
                self._exchange.allowance.give_back(self._drawn)
                self._drawn = 0

    async def drain(self) -> None:
        """Reads to the end, so that the connection can be used again."""
        while await self._chunk():
            pass

    async def _read_into(self, buffer: bytearray) -> bool:
        chunk = await self._chunk()
        self._check_size(len(buffer) + len(chunk))
        self._exchange.draw(cost := 2 * len(chunk) + parsed_size(chunk))
        self._drawn += cost
        buffer += chunk
        return bool(chunk)

    async def _chunk(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, HttpProcessingError, OSError):
            raise ServerError("broke off its answer") from None

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise ServerError(f"sent a message over the limit of {self._limit} bytes (--max-body)")
