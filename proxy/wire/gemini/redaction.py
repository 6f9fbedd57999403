"""Redacting Gemini's chunks, be they a whole body, a JSON array or a stream."""

from typing import Any

from holdgate.proxy.wire import values
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.gemini.keys import by_plain_keys, plain
from holdgate.proxy.wire.gemini.reading import FUNCTION_CALL, RESULT_KINDS, ROOT, Candidates, FoundCall, Spot
from holdgate.proxy.wire.masking import NOTICE, mask_field, masked
from holdgate.proxy.wire.plan import Plan
from holdgate.proxy.wire.values import Object

UNSIGNED = "skip_thought_signature_validator"
"""What Gemini takes in place of the signature that it wants on the first call of a turn."""

_QUOTING = ("logprobsresult", "finishmessage")
"""A candidate's fields that can spell a call out."""


def redact_document(body: Any, plan: Plan) -> None:
    if plan.edited_under(ROOT):
        _redact(
            [chunk for chunk in (body if isinstance(body, list) else [body]) if isinstance(chunk, dict)], plan
        )


def redact_stream(events: list[StreamEvent], plan: Plan) -> list[StreamEvent]:
    changed = _redact([event.payload for event in events], plan)
    return [event.changed() if number in changed else event for number, event in enumerate(events)]


def _redact(chunks: list[Object], plan: Plan) -> set[int]:
    """Changes them in place, and says which."""
    changed: set[int] = set()
    lost_signature: set[object] = set()
    """The candidates, by index, whose next call must take the place of a signed one."""
    gone: set[str] = set()
    for place, call in Candidates(chunks).calls.items():
        first, *later = call.spots
        candidate = first.candidate.get("index") or 0
        if place in plan.removed:
            if call.kind == FUNCTION_CALL and _is_signed(first.part):
                lost_signature.add(candidate)
            elif call.site.executed_by == "provider":
                gone.add(values.identifier(first.part[first.key], "id"))
            _remove(first, NOTICE)
        elif masking := plan.masked.get(place):
            _mask(call, masking.paths)
        if call.kind == FUNCTION_CALL and place not in plan.removed and candidate in lost_signature:
            lost_signature.remove(candidate)
            if not _is_signed(first.part):
                first.part["thoughtSignature"] = UNSIGNED
                changed.add(first.chunk)
        if place in plan.removed or place in plan.masked:
            for spot in later:
                _remove(spot, "")
            changed.update(spot.chunk for spot in call.spots)
    return changed | _without_traces(chunks, min(changed, default=len(chunks)), gone)


def _is_signed(part: Object) -> bool:
    return any(plain(key) == "thoughtsignature" and value for key, value in part.items())


def _remove(spot: Spot, text: str) -> None:
    for key in [key for key in spot.part if key == spot.key or plain(key) == "thoughtsignature"]:
        del spot.part[key]
    if not spot.part:
        spot.part["text"] = text


def _mask(call: FoundCall, paths: list[str]) -> None:
    """A call that came in fragments comes whole in the first."""
    _, _, part, key = call.spots[0]
    if call.kind != FUNCTION_CALL:
        mask_field(part[key], call.site.field, paths)
        return
    whole = {name: value for name, value in by_plain_keys(part[key]).items() if name in ("id", "name")}
    part[key] = whole | {"args": masked(call.arguments()[0], paths) or {}}


def _without_traces(chunks: list[Object], start: int, gone: set[str]) -> set[int]:
    """Takes out the results of the provider's calls with those ids, and whatever quotes a call."""
    changed = set()
    for number, chunk in enumerate(chunks[start:], start):
        for _, candidate in values.objects(chunk, ROOT):
            for key in [key for key in candidate if plain(key) in _QUOTING]:
                del candidate[key]
                changed.add(number)
            for _, part in values.objects(values.child(candidate, "content"), "parts") if gone else ():
                for key in [key for key in part if plain(key) in RESULT_KINDS]:
                    if values.identifier(values.child(part, key), "id") in gone:
                        _remove(Spot(number, candidate, part, key), "")
                        changed.add(number)
    return changed
