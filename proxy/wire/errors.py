"""What the formats' ways of refusing share."""

from holdgate.proxy.wire.values import Object
from holdgate.schemas.problems import Problem

BY_POLICY = (403, 504)
_GOOGLES_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "PERMISSION_DENIED",
}
_AMAZONS_NAMES = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    409: "ConflictException",
    413: "ValidationException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
    504: "AccessDeniedException",
}


def is_error(payload: Object) -> bool:
    """Whether a body or an event is an error, in any format."""
    return bool(payload.get("error")) or "error" in (payload.get("type"), payload.get("object"))


def told(problem: Problem) -> str:
    """Most clients show one field, so it has the operator's note too."""
    return f"{problem.detail}: {problem.reason}" if problem.reason else problem.detail


def error_fields(problem: Problem) -> Object:
    """Of an error event, for a stream whose 200 has gone out."""
    kind = "permission_error" if problem.status in BY_POLICY else "api_error"
    own = problem.model_dump(include={"id", "reason", "approved_calls"}, exclude_none=True)
    return own | {"message": told(problem), "type": kind, "code": kind}


def final_status(problem: Problem) -> int:
    """Google's and Amazon's clients repeat any 5xx, whatever they are told, so a hold that timed out is a 403."""
    return 403 if problem.status in BY_POLICY else problem.status


def googles_name(problem: Problem) -> str:
    return _GOOGLES_NAMES.get(problem.status, "INTERNAL")


def is_googles_node_sdk(user_agent: bytes) -> bool:
    return user_agent.startswith(b"GeminiCLI") or b"gl-node/" in user_agent


def amazons_name(problem: Problem) -> str:
    return _AMAZONS_NAMES.get(problem.status, "InternalServerException")
