"""InvokeModel. Claude writes Messages and Nova writes Converse, which their own readers take. Cohere's is here."""

import binascii
import re

from holdgate.proxy.wire import anthropic, frames, values
from holdgate.proxy.wire.blocks import Blocks
from holdgate.proxy.wire.collector import CallSite, Collector
from holdgate.proxy.wire.converse import reading as converse
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.sse import Event
from holdgate.proxy.wire.values import Object
from holdgate.schemas.text import one_line

ROOT = "tool_calls"
SIGNS: tuple[re.Pattern[bytes], ...] = converse.SIGNS
TEXT_FIELDS = ("generation", "outputText", "completion", "text")
"""Of Llama, Titan's streams, early Claude and Cohere."""

_SITE = CallSite("parameters")
_UNLISTED = "unlisted"
_CALL_FREE = frozenset({*TEXT_FIELDS, "generations", "embedding", "embeddings", "inputTextTokenCount"})


def recognises(payload: Object) -> bool:
    is_cohere = "is_finished" in payload or isinstance(payload.get(ROOT), list)
    return is_cohere or not _CALL_FREE.isdisjoint(payload) or converse.recognises(payload)


def unwrapped(chunk: Object) -> bytes:
    """The model's event in one frame's payload. Decoders differ on base64 that is not strict."""
    try:
        return binascii.a2b_base64(values.as_text(values.exactly(chunk, "bytes")), strict_mode=True)
    except ValueError:
        raise Unreadable("the stream has a frame whose bytes are not base64") from None


def chunks_as_events(body: bytes) -> bytes:
    if not frames.may_be_framed(body):
        return body
    events = []
    for _, name, payload, is_error in frames.frames_in(body):
        try:
            chunk = values.parse_plain(payload or b"{}")
        except ValueError:
            chunk = None
        if not (is_error or isinstance(chunk, dict)):
            raise Unreadable(
                "the stream has a frame that is not a JSON object which every parser reads alike"
            )
        if is_error:
            events.append(b'data: {"type":"error"}\n\n')
        if isinstance(chunk, dict) and (event := unwrapped(chunk)):
            head = b"" if name == "chunk" else b"event: %s\n" % _UNLISTED.encode()
            events.append(b"%sdata: %s\n\n" % (head, one_line(event)))
    return b"".join(events)


def doubt(name: str, payload: Object) -> str:
    if name == _UNLISTED:
        return "a frame of another kind"
    kind = payload.get("type")
    if isinstance(kind, str) and kind != "error":
        return anthropic.ADAPTER.doubt(kind, payload)
    return converse.doubt(name, payload)


def read_document(response: Object, found: Collector) -> None:
    for position, call in values.objects(response, ROOT):
        found.add(
            (ROOT, position), values.string(call, "name"), values.as_text(call.get("parameters")), _SITE
        )


def read_stream(events: list[Event], found: Collector) -> None:
    converse.read_stream(events, found)
    blocks = Blocks()
    for _, payload in events:
        read_document(payload, found)
        read_document(values.child(payload, "response"), found)
        if delta := values.child(payload, "tool_call_delta"):
            index = values.index(delta, "index")
            if delta.get("name"):
                blocks.open(index).add(delta)
            if (fragment := values.as_text(delta.get("parameters"))) and not blocks.feed(index, fragment):
                found.saw_unnamed = True
    for number, block in enumerate(blocks.calls):
        found.add((ROOT, number), values.string(block.copies[0], "name"), block.by_index.texts()[0], _SITE)
