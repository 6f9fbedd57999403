"""What of an Interactions stream may flow, and how it ends in a refusal."""

import json

from holdgate.proxy.wire.errors import error_fields, googles_name
from holdgate.proxy.wire.harmless import FLOWS, FOLLOWS, STOPS, Passage, has_only, is_one_of, keys_of
from holdgate.proxy.wire.values import Object, child
from holdgate.schemas.problems import Problem

PING = b"\n"

_EVENTS = {
    kind: keys_of(f"event_type event_id metadata {fields}")
    for kind, fields in {
        "interaction.created": "interaction",
        "interaction.status_update": "interaction_id status",
        "step.start": "index step",
        "step.delta": "index delta",
        "step.stop": "index usage step_usage",
    }.items()
}
_STEPS = {"thought": keys_of("type signature summary"), "model_output": keys_of("type")}
_DELTAS = {
    "text": keys_of("type text annotations"),
    "text_annotation_delta": keys_of("type annotations"),
    "thought_signature": keys_of("type signature"),
    "thought_summary": keys_of("type content"),
}
_UNFINISHED = ("in_progress", "queued")


def passage(name: str, payload: Object) -> Passage:
    kind = payload.get("event_type")
    if not (
        isinstance(kind, str) and name in ("", kind) and kind in _EVENTS and has_only(payload, _EVENTS[kind])
    ):
        return STOPS
    if kind == "step.start":
        return FLOWS if is_one_of(payload.get("step"), _STEPS) else STOPS
    if kind == "step.delta":
        return FLOWS if is_one_of(payload.get("delta"), _DELTAS) else STOPS
    if kind == "step.stop":
        return FLOWS
    begun = child(payload, "interaction")
    status = begun.get("status") or payload.get("status")
    return FOLLOWS if status in _UNFINISHED and not (begun.get("steps") or begun.get("outputs")) else STOPS


def error_event(problem: Problem, client: bytes) -> bytes:
    error = error_fields(problem) | {"code": googles_name(problem).lower()}
    return f"event: error\ndata: {json.dumps({'event_type': 'error', 'error': error})}\n\n".encode()
