"""OpenAI Responses. Every copy of a call is rewritten: one left in `response.completed` would restore it."""

from collections.abc import Iterator
from itertools import count, takewhile
from operator import is_
from typing import Any

from holdgate.proxy.wire import values
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.masking import NOTICE, is_result, mask_field
from holdgate.proxy.wire.plan import Masking, Plan
from holdgate.proxy.wire.responses.reading import FAMILIES, ROOT, Output, Slot
from holdgate.proxy.wire.responses.redaction import notice_item
from holdgate.proxy.wire.values import Object


def rewrite(events: list[StreamEvent], plan: Plan) -> list[StreamEvent]:
    output = Output()
    slots = [_slots_of(event, output) for event in events]
    rewriter = _Rewriter(output.slots, plan)
    rewritten = [new for pair in zip(events, slots, strict=True) for new in rewriter.events_for(*pair)]
    return _in_sequence(events, rewritten)


def _slots_of(event: StreamEvent, output: Output) -> list[Slot]:
    """The item that an event is about, or each item that it lists."""
    payload = event.payload
    if "response" in payload:
        return output.response(event.kind, values.child(payload, "response"))
    if "item" in payload:
        return [output.item(event.kind, payload)]
    if (index := values.index(payload, "output_index")) is not None:
        return [output.find(index, "")]
    slot = output.by_id.get(values.identifier(payload, "item_id"))
    return [slot] if slot else []


def _in_sequence(given: list[StreamEvent], rewritten: list[StreamEvent]) -> list[StreamEvent]:
    """From the first change on, events are numbered afresh."""
    same = sum(1 for _ in takewhile(bool, map(is_, given, rewritten)))
    later = (event.payload.get("sequence_number") for event in given[same:])
    numbers = count(next((number for number in later if type(number) is int), 0))
    return rewritten[:same] + [
        event.changed(sequence_number=next(numbers)) if "sequence_number" in event.payload else event
        for event in rewritten[same:]
    ]


class _Rewriter:
    def __init__(self, slots: list[Slot], plan: Plan) -> None:
        self._removed = {slot for number, slot in enumerate(slots) if (ROOT, number) in plan.removed}
        self._masked = {s: plan.masked[ROOT, n] for n, s in enumerate(slots) if (ROOT, n) in plan.masked}
        self._dropped = self._orphans(slots)
        self._places = {slot: place for place, slot in enumerate(s for s in slots if s not in self._dropped)}
        self._moved = {slot for number, slot in enumerate(slots) if self._places.get(slot) != number}
        self._said: set[object] = set()
        """The notices, and the parts of masked arguments, that have been sent."""

    def _orphans(self, slots: list[Slot]) -> set[Slot]:
        """A provider refuses a result without its call, and reasoning without the item that followed it."""
        ids = {values.identifier(item, "call_id") for slot in self._removed for item in slot.copies()} - {""}
        orphans: set[Slot] = set()
        leads_to_removed = False
        for slot in reversed(slots):
            item = next(iter(slot.copies()), {})
            is_reasoning = item.get("type") == "reasoning"
            if (is_reasoning and leads_to_removed) or (
                is_result(item) and values.identifier(item, "call_id") in ids
            ):
                orphans.add(slot)
            leads_to_removed = slot in self._removed or (is_reasoning and leads_to_removed)
        return orphans - self._removed

    def events_for(self, event: StreamEvent, slots: list[Slot]) -> Iterator[StreamEvent]:
        if not slots:
            yield event
        elif "response" in event.payload:
            yield self._listing(event, slots)
        elif (slot := slots[0]) in self._removed:
            if slot not in self._said:
                self._said.add(slot)
                yield from _notice_events(event, self._places[slot])
        elif slot not in self._dropped:
            if slot in self._moved:
                event = event.changed(output_index=self._places[slot])
            yield from self._masked_events(event, slot) if slot in self._masked else (event,)

    def _listing(self, event: StreamEvent, slots: list[Slot]) -> StreamEvent:
        response, kept = event.payload["response"], []
        for (_, item), slot in zip(values.objects(response, ROOT), slots, strict=True):
            if slot in self._removed:
                kept.append(notice_item(self._places[slot]))
            elif slot not in self._dropped:
                kept.append(_masked_item(item, self._masked[slot]) if slot in self._masked else item)
        return event.changed(response=response | {ROOT: kept})

    def _masked_events(self, event: StreamEvent, slot: Slot) -> Iterator[StreamEvent]:
        masking = self._masked[slot]
        family, _, stage = event.kind.rpartition(".")
        if "item" in event.payload:
            yield event.changed(item=_masked_item(values.child(event.payload, "item"), masking))
            return
        if family not in FAMILIES:
            yield event
            return
        path, field = FAMILIES[family]
        if field == "command":
            path = (*path, values.index(event.payload, "command_index") or 0)
        field = "delta" if stage == "delta" else field
        if (text := _part_of(masking.arguments, path)) is None:  # a mask covers the list that it was in
            return
        if stage == "done" or (event.payload.get(field) and (slot, path) not in self._said):
            self._said.add((slot, path))
            yield event.changed(**{field: text})
        elif stage != "delta":
            yield event.changed(**{field: ""})


def _part_of(arguments: str, path: tuple[str | int, ...]) -> str | None:
    """What one family of events carries of a call's arguments."""
    if path in (("arguments",), ("input",)):
        return arguments
    try:
        value: Any = values.parse_plain(arguments.encode())
        for step in path[1:] or path:
            value = None if isinstance(value, str) else value[step]
    except (LookupError, TypeError, ValueError):
        return None
    return value if isinstance(value, str) else None


def _masked_item(item: Object, masking: Masking) -> Object:
    new: Object = values.parse_plain(values.dump(item).encode())
    mask_field(new, masking.field, masking.paths)
    return _still_unfilled(item, new) if item.get("status") != "completed" else new


def _still_unfilled(given: Any, masked: Any) -> Any:
    """What an early copy leaves empty stays so, since deltas are added to it."""
    if isinstance(given, dict) and isinstance(masked, dict):
        return {key: _still_unfilled(given[key], value) for key, value in masked.items()}
    return given if given in ("", [], None) else masked


def _notice_events(first: StreamEvent, index: int) -> Iterator[StreamEvent]:
    item = notice_item(index)
    (part,) = item["content"]
    within = {"item_id": item["id"], "content_index": 0}
    steps: dict[str, Object] = {
        "output_item.added": {"item": item | {"status": "in_progress", "content": []}},
        "content_part.added": {**within, "part": part | {"text": ""}},
        "output_text.delta": {**within, "delta": NOTICE, "logprobs": []},
        "output_text.done": {**within, "text": NOTICE, "logprobs": []},
        "content_part.done": {**within, "part": part},
        "output_item.done": {"item": item},
    }
    head = {"sequence_number": first.payload.get("sequence_number", 0), "output_index": index}
    for step, fields in steps.items():
        kind = f"response.{step}"
        yield StreamEvent.of(first.name and kind, {"type": kind, **head, **fields})
