"""What of a Gemini stream may flow, and how it ends in a refusal."""

import json

from holdgate.proxy.wire.errors import error_fields, final_status, googles_name, is_googles_node_sdk
from holdgate.proxy.wire.harmless import FLOWS, STOPS, Passage, has_only, keys_of
from holdgate.proxy.wire.values import Object
from holdgate.schemas.problems import Problem

PING = b"\n"
"""A comment crashes Google's SDKs."""

_CHUNK = keys_of("candidates usageMetadata modelVersion responseId createTime modelStatus")
_CANDIDATE = keys_of("content index safetyRatings citationMetadata groundingMetadata urlContextMetadata")
_CONTENT = keys_of("role parts")
_PART = keys_of("text thought thoughtSignature")


def passage(name: str, payload: Object) -> Passage:
    match payload:
        case {"candidates": [{"content": {"parts": list(parts)} as content} as candidate]} if not name:
            plain = (
                has_only(payload, _CHUNK) and has_only(candidate, _CANDIDATE) and content.keys() <= _CONTENT
            )
            ends = "finishReason" in candidate or candidate.get("index")
            return FLOWS if plain and not ends and all(map(_is_text, parts)) else STOPS
    return STOPS


def _is_text(part: object) -> bool:
    return isinstance(part, dict) and part.keys() <= _PART and isinstance(part.get("text", ""), str)


def error_event(problem: Problem, client: bytes) -> bytes:
    """Google's SDK for Node knows an error only as bare JSON. It takes an event for an empty answer."""
    error = json.dumps(
        {"error": error_fields(problem) | {"code": final_status(problem), "status": googles_name(problem)}}
    )
    return (error if is_googles_node_sdk(client) else f"data: {error}\n\n").encode()
