"""Converse: calls are `toolUse` blocks. Its events are read as Nova writes them, each under its name."""

import re

from holdgate.proxy.wire import frames, values
from holdgate.proxy.wire.blocks import Blocks
from holdgate.proxy.wire.collector import CallPath, CallSite, Collector
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.sse import Event
from holdgate.proxy.wire.values import Object
from holdgate.schemas.text import one_line

ROOT = "output"
CONTENT: CallPath = (ROOT, "message", "content")
STREAMED = "contentBlock"
"""Starts the place of a call in a stream."""
INDEX = "contentBlockIndex"
START, DELTA, STOP = "contentBlockStart", "contentBlockDelta", "contentBlockStop"

SIGNS = (re.compile(rb'"(?i:tooluse|start|contentBlockStop|messageStop)"'),)

_EVENTS = frozenset({"messageStart", START, DELTA, STOP, "messageStop"})
_USUAL_KEYS = frozenset({INDEX, "start", "delta", "p"})
_NOT_CALLS = frozenset(
    {
        "text",
        "image",
        "document",
        "video",
        "audio",
        "toolResult",
        "guardContent",
        "cachePoint",
        "reasoningContent",
    }
    | {"citationsContent", "searchResult", "toolAddition", "toolRemoval"}
)


def recognises(payload: Object) -> bool:
    output = payload.get(ROOT)
    return (isinstance(output, dict) and "message" in output) or not _EVENTS.isdisjoint(payload)


def frames_as_events(body: bytes) -> bytes:
    if not frames.may_be_framed(body):
        return body
    events = []
    for _, name, payload, is_error in frames.frames_in(body):
        key = name.encode() if name.isascii() and name.isalnum() else b"unknown"
        kind = b'"type":"error",' if is_error else b""
        events.append(b'data: {%s"%s":%s}\n\n' % (kind, key, one_line(payload) if payload.strip() else b"{}"))
    return b"".join(events)


def doubt(name: str, payload: Object) -> str:
    """boto3 goes by a frame's name, and other clients by its keys."""
    for kind, event in payload.items():
        if isinstance(event, dict) and (
            ("start" in event and kind != START) or ("delta" in event and kind != DELTA)
        ):
            return "a mislabelled frame"
    return ""


def ends(payload: Object) -> bool:
    return "messageStop" in payload


def call_keys(block: Object) -> list[str]:
    """A block has one key, which says what it is. One of an unknown kind counts as a call."""
    values.exactly(block, "toolUse")
    keys = [
        key
        for key, value in block.items()
        if type(key) is str and key not in _NOT_CALLS and value is not None
    ]
    if "toolUse" in keys and not isinstance(block["toolUse"], dict):
        raise Unreadable("the response has a call that is not an object")
    return [key for key in keys if isinstance(block[key], dict)]


def read_document(response: Object, found: Collector) -> None:
    for position, block in values.objects(values.child(values.child(response, ROOT), "message"), "content"):
        for key in call_keys(block):
            _report((*CONTENT, position, key), key, [values.child(block, key)], [], found)
    if not _EVENTS.isdisjoint(response):
        read_stream([("", response)], found)


def read_stream(events: list[Event], found: Collector) -> None:
    blocks, kinds = Blocks(), []
    for _, payload in events:
        for name, event in payload.items():
            if not (type(name) is str and isinstance(event, dict)):
                continue
            if not event.keys() <= _USUAL_KEYS:
                values.exactly(values.check_keys(event), INDEX)
            start = values.child(event, "start") if name in _EVENTS or INDEX in event else {}
            delta = values.exactly(values.child(event, "delta"), "toolUse")
            if not (start or delta or name == STOP):
                continue
            index = values.index(event, INDEX)
            for key in call_keys(start):
                blocks.open(index).add(values.child(start, key))
                kinds.append(key)
            if isinstance(delta, dict):
                if values.check_keys(delta).get("name"):  # some models name the call only here
                    if blocks.at(index) is None:
                        blocks.open(index)
                        kinds.append("toolUse")
                    (blocks.at(index) or blocks.calls[-1]).add({"name": delta["name"]})
                if (fragment := values.as_text(delta.get("input"))) and not blocks.feed(index, fragment):
                    found.saw_unnamed = True
            if name == STOP:
                blocks.stop(index)
    for number, (block, kind) in enumerate(zip(blocks.calls, kinds, strict=True)):
        streamed = [*block.by_index.texts(), *block.as_latest.texts()]
        _report((STREAMED, number), kind, block.copies, streamed, found)


def _report(place: CallPath, kind: str, copies: list[Object], streamed: list[str], found: Collector) -> None:
    """Each of `streamed` is what some client got from deltas. If empty, it keeps the block's own input."""
    first = copies[0]
    known = kind == "toolUse" or "input" in first
    own = values.as_text(first.get("input") if known else values.own_fields(first))
    site = CallSite(
        "input" if known else "", "provider" if first.get("type") == "server_tool_use" else "client"
    )
    texts = [text or own for text in streamed] + ([own] if own not in ("", "{}") or not streamed else [])
    for name in dict.fromkeys(filter(None, (values.string(copy, "name") for copy in copies))) or (kind,):
        for text in dict.fromkeys(texts):
            found.add(place, name, text, site)
