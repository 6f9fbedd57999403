"""A provider's response, read as it arrives or whole."""

import re
from collections.abc import Awaitable, Callable, Sequence
from io import BytesIO
from typing import NamedTuple, Self
from urllib.parse import quote_from_bytes

import aiohttp
from aiohttp.http import HttpProcessingError

from holdgate.proxy.http.exchange import Exchange, Headers
from holdgate.proxy.http.problems import unreadable
from holdgate.proxy.wire import Unreadable, decode_body
from holdgate.schemas.problems import RefusalError

HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
DESCRIBE_THE_BYTES = frozenset(b"content-encoding etag content-md5 digest content-digest repr-digest".split())
_NOT_RETURNED = HOP_BY_HOP | {b"alt-svc"}
_SHORTEST_SECRET = 8
_IN_ITS_PLACE = b"[credential]"
_MOST_ERROR_BYTES = 8 * 1024 * 1024


class Buffered(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    def encoding(self) -> str:
        return content_encoding(self.headers)

    def with_body(self, body: bytes) -> "Buffered":
        """`body` is not compressed."""
        return Buffered(
            self.status, [each for each in self.headers if each[0] not in DESCRIBE_THE_BYTES], body
        )


def content_encoding(headers: Headers) -> str:
    return ",".join([value.decode("latin-1") for name, value in headers if name == b"content-encoding"])


class Answer:
    """Use it in a `with` block. Leaving that before the body's end drops the connection, so the provider stops."""

    __slots__ = ("_exchange", "_read", "_response", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse, exchange: Exchange) -> None:
        self.status = response.status
        self.headers: Headers = [
            (lower, value)
            for name, value in response.raw_headers
            if (lower := name.lower()) not in _NOT_RETURNED
        ]
        """Those that may go on to the agent, with their names in lower case."""
        self._response = response
        self._exchange = exchange
        self._read: bytes | None = None
        """The body, where it has been read already and has yet to be given."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._response.release()

    def ended(self) -> bool:
        """Whether all of the body has been read."""
        return self._read is None and self._response.content.at_eof()

    async def chunk(self) -> bytes:
        """All that has arrived, which is empty only at the end. Raises RefusalError if the body breaks off.

        A caller that keeps the bytes draws for them, with `Exchange.draw`.
        """
        if (read := self._read) is not None:
            self._read = None
            return read
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, HttpProcessingError, OSError):
            raise unreadable("the provider's response was cut off before its end") from None

    async def without(self, secrets: Sequence[bytes]) -> Self:
        """For an error, in which a provider may quote the credential."""
        if not any(len(each) >= _SHORTEST_SECRET for each in secrets):
            return self
        with self:
            error = await self.whole(_MOST_ERROR_BYTES)
        try:
            plain = decode_body(error.body, error.encoding(), _MOST_ERROR_BYTES)
        except Unreadable as why:
            raise unreadable(str(why)) from None
        if (body := without_secrets(plain, secrets)) != plain:
            error = error.with_body(body)
        self.headers = [(name, without_secrets(value, secrets)) for name, value in error.headers]
        self.headers.append((b"content-length", b"%d" % len(error.body)))
        self._read = error.body
        return self

    async def whole(self, limit: int, watch: Callable[[bytes], Awaitable[None]] | None = None) -> Buffered:
        """The rest of the body, drawn from the exchange's allowance, or a RefusalError: never a part.

        `watch` gets each chunk as it arrives, once it is known to be within the limits.
        """
        headers, body, drawn = [], BytesIO(), 0
        for header in self.headers:
            if header[0] == b"content-length":
                drawn = int(header[1])
            else:
                headers.append(header)
        if drawn > limit:
            raise _too_large(limit)
        self._exchange.draw(drawn)
        while not self.ended():
            body.write(chunk := await self.chunk())
            if (size := body.tell()) > drawn:
                if size > limit:
                    raise _too_large(limit)
                self._exchange.draw(size - drawn)
                drawn = size
            if watch:
                await watch(chunk)
        return Buffered(self.status, headers, body.getvalue())


def without_secrets(text: bytes, secrets: Sequence[bytes]) -> bytes:
    """A short one could be any word, and stays."""
    for secret in (each for each in secrets if len(each) >= _SHORTEST_SECRET):
        for spelling in {secret, secret.replace(b"/", b"\\/"), quote_from_bytes(secret, "").encode()}:
            text = text.replace(spelling, _IN_ITS_PLACE)
        if b"\\u00" in text or b"\\\\/" in text:
            text = re.sub(b"".join(map(_json_spellings, secret)), _IN_ITS_PLACE, text)
    return text


def _json_spellings(byte: int) -> bytes:
    """.NET escapes `+`, and Gson `=`. JSON inside a JSON string has its backslashes doubled."""
    plain = rb"\\{0,3}/" if byte == ord("/") else re.escape(bytes([byte]))
    return rb"(?:%s|\\{1,4}u00(?i:%02x))" % (plain, byte)


def _too_large(limit: int) -> RefusalError:
    return unreadable(f"the provider's response is over the limit of {limit} bytes (--max-body)")
