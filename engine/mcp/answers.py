"""A server's messages: what each says of a call, and the tools that it defines."""

import json
import zlib
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from holdgate.engine.mcp.messages import CALL, ENVELOPE_KEYS, LIST, OPENINGS, Object, child, misspelt
from holdgate.engine.policy.arguments import nests_deeper
from holdgate.engine.policy.rulings import MAX_TOOL_NAME
from holdgate.schemas.mcp import INSTRUCTIONS, Definition, Execution

MAX_DEFINITION_BYTES = 256 * 1024
MAX_DEFINITION_DEPTH = 48
"""A review indents each level, which multiplies a definition's size."""
MAX_LISTED = 5000

Ending = Literal["result", "tool_error", "rpc_error", "input_required", "task", "not_sent", "no_answer"]
ENDINGS: dict[Ending, tuple[Execution, str]] = {
    "result": ("ran", ""),
    "tool_error": ("failed", "the tool reported an error"),
    "rpc_error": ("failed", "the server refused the request"),
    "input_required": ("unknown", "the server asked for more input"),
    "task": ("unknown", "it became a task"),
    "not_sent": ("failed", "it was not sent to the server"),
    "no_answer": ("unknown", "it was sent, and no answer was seen"),
}
"""What the audit says of each. No word of it is the server's."""

_MAY_BE_SLOW = (CALL, "tasks/result", "resources/read", "prompts/get")
_QUICK_MS = 30_000
_RESULT_KEYS = ("tools", "instructions", "tasks")
_NOT_PINNED = ("_meta", "icons", "execution")
"""No model reads these, and they differ between revisions of the protocol."""
_ENDED_TASKS: dict[str, Execution] = {"completed": "ran", "failed": "failed", "cancelled": "failed"}


class ServerError(Exception):
    """Ends the sentence "The MCP server ...", and quotes nothing that the server wrote."""


class Run(NamedTuple):
    ending: Ending
    handle: str | None = None
    """The state that the next round must bring, or the task's id."""


def read_answer(data: bytes) -> Object:
    """Raises ServerError unless every client would read it alike. Text may hold half of a surrogate pair."""
    try:
        answer = _decode(data.decode())
    except (ValueError, RecursionError):
        raise ServerError("sent something that is not JSON") from None
    if not (isinstance(answer, dict) and sum(key in answer for key in ("method", "result", "error")) == 1):
        raise ServerError("sent JSON that is not one JSON-RPC message")
    if not isinstance(answer.get("result", answer.get("error", {})), dict):
        raise ServerError("sent a result or an error that is not an object")
    if key := misspelt(answer, ENVELOPE_KEYS) or misspelt(child(answer, "result"), _RESULT_KEYS):
        raise ServerError(f"spelt the key `{key}` in another letter case")
    return answer


def _unique(pairs: list[tuple[str, Any]]) -> Object:
    if len(fields := dict(pairs)) < len(pairs):
        raise ServerError("repeated a key in its JSON")
    return fields


_decode = json.JSONDecoder(object_pairs_hook=_unique).decode


def screened_keys(answer: Object, method: str) -> list[str]:
    """The parts of its result that the gate must look at.

    `method` is of the request that it answers. Where that is not known, a client might take it for any.
    """
    if "result" not in answer:
        return []
    if not method:
        return [key for key in _RESULT_KEYS if key in answer["result"]]
    return {LIST: ["tools"], "tasks/list": ["tasks"]}.get(method, ["instructions"] * (method in OPENINGS))


def silence_limit_ms(method: str, timeout_ms: int) -> int:
    """A request that does no work for the client has less time."""
    return timeout_ms if method in _MAY_BE_SLOW else min(timeout_ms, _QUICK_MS)


def run_of(answer: Object) -> Run:
    if "result" not in answer:
        return Run("rpc_error")
    result = answer["result"]
    if result.get("resultType") == "input_required":
        state = result.get("requestState")
        return Run("input_required", state if isinstance(state, str) else None)
    task = result if result.get("resultType") == "task" else child(result, "task")
    if isinstance(task.get("taskId"), str):
        return Run("task", task["taskId"])
    return Run("tool_error" if result.get("isError") else "result")


def end_of_task(answer: Object, method: str) -> Execution | None:
    """In 2025-11-25, a task's status does not say whether its tool reported an error."""
    result = child(answer, "result")
    if method == "tasks/result":
        return ENDINGS[run_of(answer).ending][0] if result else None
    ended = _ENDED_TASKS.get(str(result.get("status")))
    return "failed" if ended and child(result, "result").get("isError") else ended


def definitions_of(tools: Any) -> list[Definition]:
    """One for each name. Tools that share a name are pinned and withheld together."""
    if not isinstance(tools, list) or len(tools) > MAX_LISTED:
        raise ServerError(f"did not answer with a list of at most {MAX_LISTED} tools")
    by_name: dict[str, list[Object]] = {}
    for tool in tools:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not (
            isinstance(name, str)
            and 0 < len(name) <= MAX_TOOL_NAME
            and name == name.encode(errors="ignore").decode()
        ):
            raise ServerError(f"listed a tool with no name, or one of over {MAX_TOOL_NAME} characters")
        if misspelt(tool, ["name"]):
            raise ServerError("spelt the key `name` in another letter case")
        pinned = {key: value for key, value in tool.items() if key not in _NOT_PINNED and value is not None}
        by_name.setdefault(name, []).append(pinned)
    return [_definition(name, same[0] if len(same) == 1 else same) for name, same in by_name.items()]


def instructions_of(result: Object) -> Definition:
    return _definition(INSTRUCTIONS, result.get("instructions") or "")


def unpacked(packed: bytes) -> Any:
    return json.loads(zlib.decompress(packed))


def rewritten(answer: Object) -> bytes:
    try:
        return json.dumps(answer, separators=(",", ":"), allow_nan=False).encode()
    except ValueError:
        raise ServerError("sent a number that JSON does not allow") from None


def _definition(name: str, value: Any) -> Definition:
    if nests_deeper([value], MAX_DEFINITION_DEPTH):
        raise ServerError(f"gave a tool that is nested over {MAX_DEFINITION_DEPTH} deep")
    text = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    if len(text) > MAX_DEFINITION_BYTES:
        raise ServerError(f"gave a tool or instructions of over {MAX_DEFINITION_BYTES} bytes")
    return Definition(name=name, digest=sha256(text).hexdigest(), packed=zlib.compress(text, 1))
