"""What of a Chat stream may flow, how it is kept alive, and how it ends in a refusal."""

import json
import re

from holdgate.proxy.wire.errors import error_fields
from holdgate.proxy.wire.events import StreamEvent, split_events
from holdgate.proxy.wire.harmless import FLOWS, STOPS, Passage, has_only, keys_of
from holdgate.proxy.wire.keepalive import ActiveKeepalives
from holdgate.proxy.wire.values import Object
from holdgate.schemas.problems import Problem

_CHUNK_HEAD = ("id", "created", "model", "service_tier", "system_fingerprint")
_CHUNK = keys_of(
    "id object created model choices system_fingerprint service_tier obfuscation usage provider "
    "prompt_filter_results x_groq timings citations search_results"
)
_CHOICE = keys_of("index delta logprobs finish_reason native_finish_reason content_filter_results")
_DELTA = keys_of("role content refusal reasoning reasoning_content reasoning_details annotations index")


def passage(name: str, payload: Object) -> Passage:
    choices = payload.get("choices")
    if name or not isinstance(choices, list) or len(choices) > 1 or not has_only(payload, _CHUNK):
        return STOPS
    if not choices:
        return FLOWS
    choice = choices[0]
    if not has_only(choice, _CHOICE) or choice.get("index") or choice.get("finish_reason"):
        return STOPS
    delta = choice.get("delta") or {}
    return FLOWS if has_only(delta, _DELTA) and isinstance(delta.get("content") or "", str) else STOPS


def error_event(problem: Problem, client: bytes) -> bytes:
    return f"data: {json.dumps({'error': error_fields(problem)})}\n\n".encode()


class ChatKeepalives(ActiveKeepalives):
    tells_the_place = re.compile(rb'"delta"')

    def expect(self, withheld: bytes) -> None:
        """A stream may open with its call. Its keepalives then take their id from that chunk."""
        if not (self._latest or self._repeated):
            chunks = (event.payload for event in split_events(withheld[:16384]))
            if chunk := next((chunk for chunk in chunks if chunk.get("choices")), None):
                self._repeated = _empty_chunk(chunk, {})

    def _after(self, latest: StreamEvent) -> tuple[bytes, bytes]:
        """Empty content would turn a message's null content into a string, so it follows only other content."""
        match latest.payload:
            case {"choices": [{"delta": {"content": str()}}]}:
                return b"", _empty_chunk(latest.payload, {"content": ""})
        return b"", _empty_chunk(latest.payload, {})


def _empty_chunk(like: Object, delta: Object) -> bytes:
    head = {key: like[key] for key in _CHUNK_HEAD if isinstance(like.get(key), str | int)}
    choices = [{"index": 0, "delta": delta, "finish_reason": None}]
    return StreamEvent.of("", {**head, "object": "chat.completion.chunk", "choices": choices}).raw
