"""A client's JSON-RPC messages, read strictly, and the answers that the gate gives by itself."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import jiter

from holdgate.engine.masking import mask
from holdgate.engine.policy.rulings import MAX_TOOL_NAME

Object = dict[str, Any]
Id = str | int

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = (
    -32700,
    -32600,
    -32601,
    -32602,
    -32603,
)

CALL, LIST, CANCELLED = "tools/call", "tools/list", "notifications/cancelled"
OPENINGS = ("initialize", "server/discover")
OF_ONE_TASK = ("tasks/get", "tasks/result", "tasks/cancel", "tasks/update")
# Written out, so that a newer `mcp` package opens no method that nobody has looked at.
REQUESTS = frozenset((
    CALL, LIST, *OPENINGS, *OF_ONE_TASK, "tasks/list", "ping", "logging/setLevel", "completion/complete",
    "prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read",
    "resources/subscribe", "resources/unsubscribe", "resources/directory/read", "subscriptions/listen",
    "skills/list", "skills/get",
))  # fmt: skip
NOTIFICATIONS = frozenset((
    CANCELLED, "notifications/initialized", "notifications/progress", "notifications/roots/list_changed",
    "notifications/tasks/status",
))  # fmt: skip
ENVELOPE_KEYS = ("jsonrpc", "id", "method", "params", "result", "error")

_REMOVED = ("tasks/result", "tasks/list")
"""Since 2026-07-28."""
_PARAMS_KEYS = (
    "name",
    "arguments",
    "_meta",
    "task",
    "taskId",
    "taskIds",
    "requestState",
    "inputResponses",
    "notifications",
)
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_SHOWN_CHARACTERS = 100


class MessageError(Exception):
    """Its text never quotes an argument."""

    def __init__(self, code: int, detail: str, id: Id | None = None, data: Any = None) -> None:
        super().__init__(detail)
        self.code = code
        self.id = id
        self.data = data


@dataclass(frozen=True, slots=True)
class Message:
    raw: bytes
    body: Object
    id: Id | None
    """None unless it is a request."""
    method: str
    """Empty where the client answers a request of the server's."""
    params: Object

    @property
    def is_modern(self) -> bool:
        """Of 2026-07-28 or later."""
        return _VERSION_KEY in child(self.params, "_meta")

    @property
    def tool(self) -> str:
        return str(self.params["name"])

    @property
    def arguments(self) -> Object:
        return child(self.params, "arguments")

    def task_ids(self) -> list[Any]:
        """Those that it asks after."""
        if self.method in OF_ONE_TASK:
            return [self.params.get("taskId")]
        holders = (
            (self.params, child(self.params, "notifications"))
            if self.method == "subscriptions/listen"
            else ()
        )
        named = (holder.get("taskIds") or [] for holder in holders)
        return [id for ids in named for id in (ids if isinstance(ids, list) else [ids])]

    def masked(self, paths: list[str]) -> "Message":
        copy = read_message(self.raw)
        for path in paths:
            mask(copy.arguments, path)
        return read_message(jiter.to_json(copy.body))


def child(holder: Object, key: str) -> Object:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def misspelt(holder: Object, keys: Collection[str]) -> str:
    """One of the keys that the object has in another letter case, which some parsers take for the same."""
    folded = {key.casefold(): key for key in keys}
    return next((meant for key in holder if (meant := folded.get(key.casefold(), key)) != key), "")


def read_message(data: bytes) -> Message:
    """Raises MessageError unless every server would read it alike, and it is of a known method."""
    try:
        body = jiter.from_json(
            data,
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="lossless-float",
            cache_mode="keys",
        )
    except ValueError as error:
        if "duplicate key" in str(error):
            raise MessageError(
                INVALID_REQUEST, "the message repeats a key, so servers could read it in several ways"
            ) from None
        raise MessageError(PARSE_ERROR, f"the message is not JSON in UTF-8 ({error})") from None
    if not isinstance(body, dict):
        what = (
            "a batch is refused: send each message by itself"
            if isinstance(body, list)
            else "a message is a JSON object"
        )
        raise MessageError(INVALID_REQUEST, what)
    id = body.get("id") if "method" in body and type(body.get("id")) in (str, int) else None
    method, params = body.get("method", ""), body.get("params")
    if why := _why_invalid(body, id):
        raise MessageError(INVALID_REQUEST, why, id)
    message = Message(data, body, id, method, params or {})
    is_removed = message.is_modern and method in _REMOVED
    if "method" in body and (is_removed or method not in (NOTIFICATIONS if id is None else REQUESTS)):
        kind = "notification" if id is None else "method"
        raise MessageError(
            METHOD_NOT_FOUND, f"Holdgate refuses the unknown {kind} {method[:_SHOWN_CHARACTERS]!r}", id
        )
    if method == CALL and (why := _why_no_call(message.params)):
        raise MessageError(INVALID_PARAMS, why, id)
    return message


def _why_invalid(body: Object, id: Id | None) -> str:
    params = child(body, "params")
    key = misspelt(body, ENVELOPE_KEYS) or misspelt(params, _PARAMS_KEYS)
    if key := key or misspelt(child(params, "notifications"), ["taskIds"]):
        return f"the message spells the key `{key}` in another letter case"
    if body.get("jsonrpc") != "2.0":
        return 'the message lacks "jsonrpc": "2.0"'
    if sum(key in body for key in ("method", "result", "error")) != 1:
        return "a message has exactly one of method, result and error"
    if not isinstance(body.get("method", ""), str) or not isinstance(body.get("params"), dict | None):
        return "a message's method is text, and its params are an object"
    if id is None and "method" in body and ("id" in body or body["method"] in REQUESTS):
        return "a request needs an id, which is text or a whole number"
    return ""


def _why_no_call(params: Object) -> str:
    name = params.get("name")
    if not (isinstance(name, str) and 0 < len(name) <= MAX_TOOL_NAME):
        return f"a call needs a tool's name, of at most {MAX_TOOL_NAME} characters"
    return "" if isinstance(params.get("arguments"), dict | None) else "a call's arguments are an object"


def encoded(**fields: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":"), allow_nan=False).encode()


def error_answer(error: MessageError) -> bytes:
    data = {} if error.data is None else {"data": error.data}
    return encoded(id=error.id, error={"code": error.code, "message": str(error), **data})


def failure(request: Message, text: str, **meta: str) -> bytes:
    """For a call it is a result, which the model reads. A client that asked for a task would not take one."""
    if request.method != CALL or (request.params.get("task") is not None and not request.is_modern):
        return error_answer(MessageError(INTERNAL_ERROR, text, request.id))
    result: Object = {"content": [{"type": "text", "text": text}], "isError": True}
    if given := {f"holdgate/{name}": value for name, value in meta.items() if value}:
        result["_meta"] = given
    if request.is_modern:
        result["resultType"] = "complete"
    return encoded(id=request.id, result=result)


def progress(request: Message, count: int, text: str) -> bytes:
    """Empty unless the client asked for it. It rises so little that the server's own can follow."""
    token = child(request.params, "_meta").get("progressToken")
    if type(token) not in (str, int):
        return b""
    params = {"progressToken": token, "progress": count / 1_000_000, "message": text}
    return encoded(method="notifications/progress", params=params)
