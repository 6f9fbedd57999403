"""What one output item of the OpenAI Responses format asks to run."""

from typing import Any, NamedTuple

from holdgate.proxy.wire import values
from holdgate.proxy.wire.collector import CallSite
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import Executor

_NOT_CALLS = frozenset(
    {"message", "reasoning", "compaction", "mcp_list_tools", "mcp_approval_response", "additional_tools"}
    | {"configuration_update", "reasoning_deadline", "current_time_reminder", "agent_message"}
)
_PROVIDER_RUN = frozenset(
    {"mcp_call", "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"}
    | {"clock_call", "multi_agent_call", "program", "x_search_call"}
)
_NAMED = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "mcp_call": "arguments",
    "mcp_approval_request": "arguments",
}
# Clients pick these by type, so a `name` or `arguments` on one must not stand in for the real thing.
_BUILT_IN = {
    "local_shell_call": "action",
    "shell_call": "action",
    "computer_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
}
# The other fields of these are results.
_INPUT_FIELDS = {
    "code_interpreter_call": ("code",),
    "program": ("code",),
    "file_search_call": ("queries",),
    "image_generation_call": (),
    "web_search_call": (),
}


class Statement(NamedTuple):
    """One statement of a call. A stream makes several."""

    name: str
    payload: Any
    site: CallSite


def is_call(item: Object) -> bool:
    kind = values.string(item, "type")
    return bool(item) and kind not in _NOT_CALLS and not kind.endswith("_output")


def copies(item: Object) -> list[Statement]:
    kind = values.string(item, "type")
    executed_by = _executor(kind, item)
    namespace = values.string(item, "server_label" if kind.startswith("mcp_") else "namespace")
    if field := _NAMED.get(kind):
        site = CallSite(field, executed_by, namespace, freeform=field == "input")
        return [Statement(values.string(item, "name"), values.as_text(item.get(field)), site)]

    name = kind.removesuffix("_call")
    flat = CallSite("", executed_by, namespace)
    if field := _BUILT_IN.get(kind):
        single = Statement(name, item.get(field), flat._replace(field=field))
        if kind == "computer_call" and item.get("actions"):
            batch = Statement(name, {"actions": item["actions"]}, flat)
            return [batch, single] if single.payload else [batch]
        return [single]

    if kind not in _INPUT_FIELDS:
        name = values.string(item, "name") or name
    inputs = {field: item[field] for field in _INPUT_FIELDS.get(kind, ()) if item.get(field) is not None}
    if not any(inputs.values()):
        for field in ("arguments", "action", "operation", "input"):
            if item.get(field) is not None:
                return [Statement(name, item[field], flat._replace(field=field))]
    return [Statement(name, inputs if kind in _INPUT_FIELDS else values.own_fields(item), flat)]


def _executor(kind: str, item: Object) -> Executor:
    if kind in _NAMED:
        hosted = kind == "mcp_call"
    elif kind == "shell_call":
        hosted = values.child(item, "environment").get("type") == "container_reference"
    elif kind in _BUILT_IN and kind != "tool_search_call":
        hosted = False
    else:
        hosted = kind in _PROVIDER_RUN or item.get("execution") == "server"
    return "provider" if hosted else "client"


def foreshadows(early: Any, final: Any) -> bool:
    """Whether `early` is just `final` with some parts not filled in yet."""
    if early is None or early in ("", "{}", []):
        return True
    if isinstance(early, dict) and isinstance(final, dict):
        return all(foreshadows(value, final.get(key)) for key, value in early.items())
    if isinstance(early, dict) and not early:
        return True
    return values.dump(early) == values.dump(final)
