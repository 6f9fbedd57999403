"""What of a Converse stream may flow, and how one of Bedrock's streams is kept alive and ends in a refusal."""

import json

from holdgate.proxy.wire import frames
from holdgate.proxy.wire.converse.reading import DELTA, INDEX, STOP
from holdgate.proxy.wire.errors import amazons_name, told
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.harmless import FLOWS, STOPS, Passage, keys_of
from holdgate.proxy.wire.values import Object
from holdgate.schemas.problems import Problem

PING = frames.frame("ping", b"{}")
"""Clients pass over a kind of event that they do not know."""

_EVENTS = {"messageStart": keys_of("p role"), DELTA: keys_of(f"p {INDEX} delta"), STOP: keys_of(f"p {INDEX}")}
_DELTAS = keys_of("text reasoningContent citation")


def passage(name: str, payload: Object) -> Passage:
    if not (payload and name in _EVENTS and payload.keys() <= _EVENTS[name]):
        return STOPS
    delta = payload.get("delta", {})
    return FLOWS if isinstance(delta, dict) and delta.keys() <= _DELTAS else STOPS


def closes_text(event: StreamEvent) -> bool:
    return event.kind == STOP


def error_event(problem: Problem, client: bytes) -> bytes:
    name = amazons_name(problem)
    if name == "AccessDeniedException":  # a stream has no such kind, and this is the one that nothing retries
        name = "ValidationException"
    payload = json.dumps({"message": told(problem), "id": problem.id}).encode()
    return frames.frame(name[0].lower() + name[1:], payload, "exception")
