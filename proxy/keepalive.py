"""What is sent on a held stream once its 200 has gone out."""

import json

from holdgate.schemas.calls import WireFormat
from holdgate.schemas.problems import Problem

HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]


def ping(wire_format: WireFormat) -> bytes:
    return b'event: ping\ndata: {"type": "ping"}\n\n' if wire_format == "anthropic" else b": ping\n\n"


def error_event(wire_format: WireFormat, problem: Problem) -> bytes:
    """The provider's own kind of error event, on which its SDK raises."""
    kind = "permission_error" if problem.status in (403, 504) else "api_error"
    error = problem.model_dump(include={"message", "id", "reason"}, exclude_none=True) | {
        "type": kind,
        "code": kind,
    }
    if wire_format == "chat":
        return f"data: {json.dumps({'error': error})}\n\n".encode()
    flat = {"code": kind, "message": problem.message, "param": None} if wire_format == "responses" else {}
    return f"event: error\ndata: {json.dumps({'type': 'error', **flat, 'error': error})}\n\n".encode()
