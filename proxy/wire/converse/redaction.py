"""Redacting Converse. Reasoning is bound to all that comes before it, so any that follows an edit is left out."""

from collections.abc import Iterator

from holdgate.proxy.wire import values
from holdgate.proxy.wire.converse.reading import CONTENT, DELTA, INDEX, START, STREAMED, call_keys
from holdgate.proxy.wire.events import FrameEvent, StreamEvent
from holdgate.proxy.wire.masking import NOTICE, mask_field
from holdgate.proxy.wire.plan import Plan, at_place
from holdgate.proxy.wire.values import Object


def redact_document(response: Object, plan: Plan) -> None:
    edited = [place for place in (*plan.removed, *plan.masked) if place[:3] == CONTENT]
    if not edited:
        return
    for place in edited:
        if masking := plan.masked.get(place):
            mask_field(at_place(response, place), masking.field, masking.paths)
    removed = {
        place[3]: values.identifier(at_place(response, place), "toolUseId")
        for place in edited
        if place in plan.removed
    }
    message, first = at_place(response, CONTENT[:2]), min(int(str(place[3])) for place in edited)
    message["content"] = blocks = [
        {"text": NOTICE} if at in removed else block
        for at, block in values.objects(message, "content")
        if not (at > first and ("reasoningContent" in block or _is_result_of(block, set(removed.values()))))
    ]
    if response.get("stopReason") == "tool_use" and not any(map(_is_for_the_client, blocks)):
        response["stopReason"] = "end_turn"


def _is_result_of(block: Object, ids: set[str]) -> bool:
    return values.identifier(values.child(block, "toolResult"), "toolUseId") in ids - {""}


def _is_for_the_client(block: Object) -> bool:
    return "toolUse" in block and values.child(block, "toolUse").get("type") != "server_tool_use"


def redact_stream(events: list[StreamEvent], plan: Plan) -> list[StreamEvent]:
    rewriter = _Rewriter(plan)
    return [new for event in events for new in rewriter.events_for(event)]


class _Rewriter:
    """Some clients take an index for a position, so blocks are renumbered."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._calls = 0
        self._removed_ids: set[str] = set()
        self._client_has_a_call = False
        self._dropped: set[int] = set()
        self._unsent: dict[int, str] = {}
        """For each redacted block, what its next fragment is to say. Empty once that has been said."""

    def events_for(self, event: StreamEvent) -> Iterator[StreamEvent]:
        payload, index = event.payload, values.index(event.payload, INDEX)
        start, delta = values.child(payload, "start"), values.child(payload, "delta")
        if index is None:
            ends = payload.get("stopReason") == "tool_use" and not self._client_has_a_call
            yield event.changed(stopReason="end_turn") if ends else event
            return
        if self._unsent and ("reasoningContent" in delta or _is_result_of(start, self._removed_ids)):
            self._dropped.add(index)
        if index in self._dropped:
            return
        place = index - sum(dropped < index for dropped in self._dropped)
        if place != index:
            event = event.changed(**{INDEX: place})
        if event.kind == START and (keys := call_keys(start)):
            yield self._start(event, index, keys[0])
        elif not (index in self._unsent and event.kind == DELTA):
            yield event
        elif values.child(delta, "toolUse").get("input") and (text := self._unsent[index]):
            self._unsent[index] = ""
            yield event.changed(delta={"toolUse": {"input": text}})

    def _start(self, event: StreamEvent, index: int, key: str) -> StreamEvent:
        place, start = (STREAMED, self._calls), event.payload["start"]
        self._calls += 1
        if place in self._plan.removed:
            self._unsent[index] = ""
            self._removed_ids.add(values.identifier(start[key], "toolUseId"))
            return FrameEvent.of(DELTA, {INDEX: event.payload[INDEX], "delta": {"text": NOTICE}})
        self._client_has_a_call |= _is_for_the_client(start)
        if masking := self._plan.masked.get(place):
            self._unsent[index] = masking.arguments
            mask_field(start[key], masking.field, masking.paths)
            return event.changed()
        return event
