"""A refusal in the shapes that the providers' clients read."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic_core import to_json

from holdgate.proxy.wire.errors import (
    BY_POLICY,
    amazons_name,
    final_status,
    googles_name,
    is_googles_node_sdk,
    told,
)
from holdgate.schemas.problems import MEDIA_TYPE, Problem

Manner = Literal["", "google", "amazon"]
"""Whose clients a route has. Anthropic's are known by their headers."""

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


def refusal(
    problem: Problem, request_headers: Sequence[tuple[bytes, bytes]], manner: Manner
) -> tuple[int, dict[str, str], bytes]:
    """Its status, headers and body."""
    headers = {"content-type": MEDIA_TYPE, **problem.headers()}
    headers["request-id"] = headers["x-request-id"] = problem.id  # each SDK shows one of these
    if manner and problem.status != final_status(problem):
        problem = problem.model_copy(update={"status": final_status(problem), "title": "Forbidden"})
    if manner == "amazon":
        headers |= {"x-amzn-errortype": amazons_name(problem), "x-amzn-requestid": problem.id}
    elif is_googles_node_sdk(dict(request_headers).get(b"user-agent", b"")):  # it parses no other type
        headers["content-type"] = "application/json"
    return problem.status, headers, refusal_body(problem, request_headers, manner)


def refusal_body(
    problem: Problem, request_headers: Iterable[tuple[bytes, bytes]], manner: Manner = ""
) -> bytes:
    """The problem, and all of it again under `error`: OpenAI's SDKs give their caller nothing outside that."""
    headers = dict(request_headers)
    fields = problem.model_dump(exclude_none=True)
    error = fields | {"message": told(problem)}
    if manner == "google":
        error |= {"code": problem.status, "status": googles_name(problem)}
    elif manner == "amazon":
        fields["message"] = error["message"]
    if b"anthropic-version" in headers:
        usual = "invalid_request_error" if problem.status < 500 else "api_error"
        error["type"] = _ANTHROPIC_TYPES.get(problem.status, usual)
        # These two read fields that others rely on, so only they get other values there.
        client = headers.get(b"user-agent", b"")
        if b"ai-sdk/" in client:  # Vercel's `ai` discards a body of any other type
            fields["type"] = "error"
        elif client.startswith(b"claude-cli/"):
            fields["message"] = error["message"]
            if problem.status in BY_POLICY:  # on any other type, Claude Code tries other models
                error["type"] = "policy_blocked"
    return to_json(fields | {"error": error})
