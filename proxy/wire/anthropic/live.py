"""What of a Messages stream may flow, how it is kept alive, and how it ends in a refusal."""

import json
import re
from bisect import bisect_right

from holdgate.proxy.wire import values
from holdgate.proxy.wire.errors import error_fields
from holdgate.proxy.wire.events import StreamEvent, join_events, split_events
from holdgate.proxy.wire.harmless import FLOWS, FOLLOWS, STOPS, WAITS, Passage, is_one_of, keys_of
from holdgate.proxy.wire.keepalive import ActiveKeepalives
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.values import Object
from holdgate.schemas.problems import Problem

PING = b'event: ping\ndata: {"type": "ping"}\n\n'

_BLOCKS = {
    "text": keys_of("type text citations"),
    "thinking": keys_of("type thinking signature"),
    "redacted_thinking": keys_of("type data"),
    "compaction": keys_of("type content"),
    "fallback": keys_of("type from to"),
}
_BLOCK_DELTAS = {
    "text_delta": keys_of("type text"),
    "thinking_delta": keys_of("type thinking"),
    "signature_delta": keys_of("type signature"),
    "citations_delta": keys_of("type citation"),
    "compaction_delta": keys_of("type content"),
}
_WITHOUT_TEXT = keys_of("redacted_thinking compaction compaction_delta fallback")
"""Such a block takes no empty delta, so it is never left open."""
_MESSAGES_EVENTS = {
    "content_block_delta": keys_of("type index delta"),
    "content_block_start": keys_of("type index content_block"),
    "content_block_stop": keys_of("type index"),
    "message_start": keys_of("type message"),
    "ping": keys_of("type"),
}
_EMPTY_DELTAS = {
    kind: {"type": f"{field}_delta", field: ""}
    for field, kinds in {
        "text": ("text", "text_delta", "citations_delta"),
        "thinking": ("thinking", "thinking_delta", "signature_delta"),
    }.items()
    for kind in kinds
}


def passage(name: str, payload: Object) -> Passage:
    if payload.get("type") != name or not is_one_of(payload, _MESSAGES_EVENTS):
        return STOPS
    if name == "ping":
        return FOLLOWS
    if name == "message_start":
        message = values.child(payload, "message")
        begun = any(map(message.get, ("content", "incomplete_content", "stop_reason")))
        return STOPS if begun or not message else FLOWS
    if type(payload.get("index")) is not int:
        return STOPS
    if name == "content_block_stop":
        return WAITS  # a hold's keepalives need an open block
    field, kinds = ("delta", _BLOCK_DELTAS) if name == "content_block_delta" else ("content_block", _BLOCKS)
    if not is_one_of(payload.get(field), kinds):
        return STOPS
    return WAITS if payload[field]["type"] in _WITHOUT_TEXT else FLOWS


def closes_text(event: StreamEvent) -> bool:
    return event.kind == "content_block_stop"


def error_event(problem: Problem, client: bytes) -> bytes:
    """Claude Code goes by the type, and this is the one that it does not retry."""
    final = {} if problem.is_passing() else {"type": "invalid_request_error"}
    return f"event: error\ndata: {json.dumps({'type': 'error', 'error': error_fields(problem) | final})}\n\n".encode()


class MessagesKeepalives(ActiveKeepalives):
    tells_the_place = re.compile(rb'"(?:content_block|message_start)')

    def __init__(self, ping: bytes, may_fill: bool) -> None:
        super().__init__(ping, may_fill)
        self._fillers: list[int] = []
        """For each filler, the provider's index of the block that it went in front of."""
        self._filling = False

    def _after(self, latest: StreamEvent) -> tuple[bytes, bytes]:
        index = latest.payload.get("index", -1)
        inner = latest.payload.get("delta") or latest.payload.get("content_block") or {}
        if delta := _EMPTY_DELTAS.get(inner.get("type", "")):
            return b"", _block_event("delta", self._shifted(index), delta=delta)
        if not (self._may_fill and latest.kind in ("message_start", "content_block_stop")):
            return b"", b""
        own = self._shifted(index + 1)
        self._fillers.append(index + 1)
        self._filling = True
        opening = _block_event("start", own, content_block={"type": "text", "text": ""})
        return opening, _block_event("delta", own, delta=_EMPTY_DELTAS["text"])

    def _shifted(self, index: int) -> int:
        return index + bisect_right(self._fillers, index)

    def _noted(self, events: bytes) -> bytes:
        if not self._fillers:
            return events
        closing = _block_event("stop", self._shifted(self._fillers[-1]) - 1) if self._filling else b""
        self._filling = False
        moved = []
        for event in split_events(events):
            if not event.payload and b"{" in event.raw:
                # Left with its old index, it could feed another block than the one that was judged.
                raise Unreadable("the held stream has an event that clients could read in several ways")
            index = event.payload.get("index")
            moved.append(event.changed(index=self._shifted(index)) if type(index) is int else event)
        return closing + join_events(moved)


def _block_event(stage: str, index: int, **fields: object) -> bytes:
    kind = f"content_block_{stage}"
    return StreamEvent.of(kind, {"type": kind, "index": index, **fields}).raw
