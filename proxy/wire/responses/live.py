"""What of a Responses stream may flow, how it is kept alive, and how it ends in a refusal."""

import json
import re

from holdgate.proxy.wire import values
from holdgate.proxy.wire.errors import error_fields
from holdgate.proxy.wire.events import StreamEvent, join_events, split_events
from holdgate.proxy.wire.harmless import FLOWS, FOLLOWS, STOPS, WAITS, Passage, has_only, is_one_of, keys_of
from holdgate.proxy.wire.keepalive import ActiveKeepalives
from holdgate.proxy.wire.values import Object, child
from holdgate.schemas.problems import Problem

_OPENS = re.compile(rb'"response\.(?:created|in_progress|output_item\.added)"')
_IN_OPEN_TEXT = ("response.output_text.delta", "response.output_text.annotation.added")
_CLOSING = ("response.output_text.done", "response.refusal.done", "response.content_part.done")
_PLACE = "type sequence_number output_index item_id content_index summary_index obfuscation"
_TEXT_EVENT = keys_of(f"{_PLACE} delta text refusal logprobs annotation annotation_index")
_PART_EVENT, _ITEM_EVENT = keys_of(f"{_PLACE} part"), keys_of(f"{_PLACE} item")
_LIFECYCLE_EVENT = keys_of("type sequence_number response")
OPENING = ("response.created", "response.queued", "response.in_progress")
# A provider refuses reasoning without the item that followed it, so reasoning waits until that is a message.
# What closes a text waits too, since a hold's keepalives need an open one.
_TEXT_EVENTS = {
    f"response.{kind}": passage
    for passage, kinds in {
        FLOWS: "output_text.delta refusal.delta output_text.annotation.added",
        WAITS: "output_text.done refusal.done reasoning_text.delta reasoning_text.done "
        "reasoning_summary_text.delta reasoning_summary_text.done "
        "mcp_list_tools.in_progress mcp_list_tools.completed",
    }.items()
    for kind in kinds.split()
}
_PART_EVENTS = tuple(
    f"response.{part}.{stage}"
    for part in ("content_part", "reasoning_summary_part")
    for stage in ("added", "done")
)
_PARTS = {
    "output_text": keys_of("type text annotations logprobs"),
    "refusal": keys_of("type refusal"),
    "reasoning_text": keys_of("type text"),
    "summary_text": keys_of("type text"),
}
_ITEMS = {
    "message": keys_of("type id role status phase content"),
    "reasoning": keys_of("type id status summary content encrypted_content"),
    "mcp_list_tools": keys_of("type id server_label tools"),
}


def passage(name: str, payload: Object) -> Passage:
    kind = payload.get("type")
    if not isinstance(kind, str) or name not in ("", kind):
        return STOPS
    if passage := _TEXT_EVENTS.get(kind):
        plain = has_only(payload, _TEXT_EVENT) and isinstance(payload.get("delta", ""), str)
        return passage if plain else STOPS
    if kind in _PART_EVENTS:
        if not (has_only(payload, _PART_EVENT) and is_one_of(payload.get("part"), _PARTS)):
            return STOPS
        opens_text = kind == "response.content_part.added" and payload["part"]["type"] != "reasoning_text"
        return FLOWS if opens_text else WAITS
    if kind in ("response.output_item.added", "response.output_item.done"):
        if not (has_only(payload, _ITEM_EVENT) and is_one_of(payload.get("item"), _ITEMS)):
            return STOPS
        return FLOWS if kind.endswith("added") and payload["item"]["type"] == "message" else WAITS
    if kind in OPENING and has_only(payload, _LIFECYCLE_EVENT):
        response = values.child(payload, "response")
        return FOLLOWS if response and not response.get("output") else STOPS
    return FOLLOWS if kind == "keepalive" and has_only(payload, keys_of("type sequence_number")) else STOPS


def closes_text(event: StreamEvent) -> bool:
    if event.kind == "response.output_item.done":
        return child(event.payload, "item").get("type") == "message"
    return event.kind in _CLOSING


def error_event(problem: Problem, client: bytes) -> bytes:
    """Codex goes by the code, and this is the one that it does not retry."""
    error = error_fields(problem)
    flat = {"sequence_number": 0, "code": error["code"], "message": problem.message, "param": None}
    final = {} if problem.is_passing() else {"code": "invalid_prompt"}
    return f"event: error\ndata: {json.dumps({'type': 'error', **flat, 'error': error | final})}\n\n".encode()


class ResponsesKeepalives(ActiveKeepalives):
    tells_the_place = re.compile(rb'"response\.')

    def __init__(self, ping: bytes, may_fill: bool) -> None:
        super().__init__(ping, may_fill)
        self._openings: list[bytes] = []
        """What was sent that opens the response or an item."""

    def _noted(self, events: bytes) -> bytes:
        if _OPENS.search(events):
            self._openings.append(events)
        return events

    def _after(self, latest: StreamEvent) -> tuple[bytes, bytes]:
        return b"", _adding_nothing(latest, self._response_so_far())

    def _response_so_far(self) -> Object:
        """A client may take it for its state, so it lists each item that has begun."""
        start: Object = {}
        added = []
        for event in split_events(b"".join(self._openings)):
            if event.kind in OPENING:
                start = event.payload
            elif event.kind == "response.output_item.added":
                added.append(event)
        response = child(start, "response")
        if not response:
            return {}
        response |= {"instructions": None, "tools": []}  # they can be long, and this is sent every second
        self._openings = [StreamEvent.of("", start).raw, join_events(added)]
        return response | {"output": [event.payload.get("item") for event in added]}


def _adding_nothing(latest: StreamEvent, response: Object) -> bytes:
    payload = latest.payload
    fields: Object = {"sequence_number": payload.get("sequence_number", 0)}
    place: Object = {
        key: payload[key] for key in ("item_id", "output_index", "content_index") if key in payload
    }
    part = child(payload, "part").get("type") if latest.kind == "response.content_part.added" else None
    if part == "refusal" or latest.kind == "response.refusal.delta":
        fields |= {"type": "response.refusal.delta", **place, "delta": ""}
    elif part == "output_text" or latest.kind in _IN_OPEN_TEXT:
        fields |= {"type": "response.output_text.delta", **place, "delta": "", "logprobs": []}
    elif response:
        fields |= {"type": "response.in_progress", "response": response}
    else:
        return b""
    return StreamEvent.of(latest.name and fields["type"], fields).raw
