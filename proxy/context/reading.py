"""An approval's context, from a request and its response."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from holdgate.proxy.context import texts
from holdgate.proxy.context.ids import ids_of
from holdgate.proxy.http.exchange import Headers
from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.upstream.answer import Buffered, content_encoding
from holdgate.proxy.wire import Unreadable, decode_body
from holdgate.proxy.wire.lookup import parsed, text_at
from holdgate.schemas.calls import WireFormat
from holdgate.schemas.conversation import Conversation

T = TypeVar("T")


async def conversation_of(
    headers: Headers,
    wire_format: WireFormat,
    request: ModelRequest,
    response: Buffered,
    streamed: bool,
    limit: int,
) -> Conversation:
    """A part that cannot be read is left empty. `limit` is the most bytes that a body may inflate to."""

    def aside(body: bytes, encoding: str, read: Callable[[bytes], T]) -> Awaitable[T]:
        return request.read_aside(body, encoding, lambda: read(_decoded(body, encoding, limit)))

    asked = await aside(request.body, content_encoding(headers), partial(_in_request, headers, wire_format))
    written = await aside(
        response.body,
        response.encoding(),
        partial(texts.model_text, streamed=streamed, wire_format=wire_format),
    )
    return asked._replace(model_text=written)


def _in_request(headers: Headers, wire_format: WireFormat, body: bytes) -> Conversation:
    request = parsed(body)
    return Conversation(
        text_at(request, "model"), *ids_of(headers, request), texts.user_message(request, wire_format)
    )


def _decoded(body: bytes, encoding: str, limit: int) -> bytes:
    try:
        return decode_body(body, encoding, limit)
    except Unreadable:
        return body  # a provider ignores a coding that it does not know
