"""JSON that keeps what ordinary parsers lose: exact numbers and repeated keys."""

import json
import re
from functools import partial
from itertools import accumulate
from typing import Any

import jiter

from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.memory import draw_for_parsing
from holdgate.schemas.calls import as_json

Object = dict[str, Any]

_TOO_DEEP = "the response's JSON is nested too deeply"
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_NOT_BRACKETS = re.compile(r"[^\[\]{}]+")
_DEPTH_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}
CALL_KEYS = frozenset(
    {"type", "id", "index", "name", "arguments", "input", "delta", "message"}
    | {"content", "content_block", "partial_json", "server_name", "toolset_name"}
    | {"choices", "tool_calls", "function", "custom", "function_call", "executed_tools"}
    | {"output", "response", "item", "item_id", "output_index", "namespace", "server_label", "execution"}
    | {"action", "actions", "operation", "environment", "command", "command_index", "diff", "code"}
    | {"tool_uses", "recipient_name", "parameters"}
    | {"candidates", "parts", "steps", "step", "interaction", "start", "tool_call_delta"}
)


class _Shadowed(str):
    """A repeated key that lost. No lookup finds it, but it is written back in its place."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def parse_plain(data: bytes) -> Any:
    """Raises ValueError unless `data` is UTF-8 JSON that every parser reads alike."""
    draw_for_parsing(data)
    return jiter.from_json(data, catch_duplicate_keys=True, float_mode="lossless-float", cache_mode="keys")


def parse_views(data: bytes) -> tuple[Any, ...]:
    """The value; or, if a key is repeated, the values where the last wins and where the first does."""
    try:
        return (parse_plain(data),)
    except ValueError:
        return parse_unusual(data)


def parse_unusual(data: bytes) -> tuple[Any, ...]:
    """Like `parse_views`, but slow. Takes what the SDKs take: a BOM, UTF-16 or 32, lone surrogates."""
    repeated = False

    def build(pairs: list[tuple[str, Any]], step: int) -> Object:
        nonlocal repeated
        winners = {key: place for place, (key, _) in list(enumerate(pairs))[::step]}
        repeated |= len(winners) < len(pairs)
        return {key if winners[key] == at else _Shadowed(key): value for at, (key, value) in enumerate(pairs)}

    def view(step: int) -> Any:
        draw_for_parsing(data)
        return json.loads(
            data,
            object_pairs_hook=partial(build, step=step),
            parse_float=lambda digits: jiter.LosslessFloat(digits.encode()),
        )

    try:
        last_wins = view(1)
        return (last_wins, view(-1)) if repeated else (last_wins,)
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None


def dump(value: Any) -> str:
    try:
        try:
            return jiter.to_json(value).decode()
        except UnicodeEncodeError:
            return _dump_escaped(value)
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None


def _dump_escaped(value: Any) -> str:
    """Lone surrogates can be written only as escapes, which jiter does not do."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{_dump_escaped(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump_escaped, value)) + "]"
    return json.dumps(value) if isinstance(value, str) else dump(value)


def as_text(arguments: Any) -> str:
    """Arguments arrive as JSON text, or as the value itself."""
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else dump(arguments)


def canonical(text: str) -> str:
    """Equal for texts that differ only in spacing, escapes and the order of keys."""
    try:
        return dump(with_sorted_keys(parse_plain(as_json(text).encode())))
    except ValueError:
        return text


def with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_sorted_keys(value[key]) for key in sorted(value)}
    return [with_sorted_keys(item) for item in value] if isinstance(value, list) else value


def well_formed(text: str) -> str:
    """Join surrogate pairs that were cut between fragments, and replace the lone ones."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def nests_deeper(text: str, limit: int) -> bool:
    if len(text) <= limit or text.count("[") + text.count("{") <= limit:
        return False
    outside_strings = "".join(_ESCAPE.sub("", text).split('"')[::2])
    steps = map(_DEPTH_STEP.__getitem__, _NOT_BRACKETS.sub("", outside_strings))
    return any(map(limit.__lt__, accumulate(steps)))


def check_keys(envelope: Object) -> Object:
    """Some parsers match keys in any letter case, and would find a call that the readers do not."""
    keys = "".join(envelope)
    if keys != keys.casefold():
        for key in envelope:
            if (folded := key.casefold()) in CALL_KEYS and folded != key:
                raise Unreadable(f"the response spells the key `{folded}` in another letter case")
    return envelope


def exactly(holder: Object, key: str) -> Any:
    """The value of a key with capitals in it. Any other spelling is refused, as in `check_keys`."""
    others = len(holder) - (key in holder)
    if others and any(each != key and each.casefold() == key.casefold() for each in holder):
        raise Unreadable(f"the response spells the key `{key}` in another letter case")
    return holder.get(key)


def objects(holder: Object, field: str) -> list[tuple[int, Object]]:
    """The objects in a list, with their positions."""
    value = holder.get(field)
    if isinstance(value, list):
        return [(position, check_keys(item)) for position, item in enumerate(value) if isinstance(item, dict)]
    if value and isinstance(value, dict):  # JavaScript would index {"0": ...} like a list
        raise Unreadable(f"the response has an object where `{field}` should be a list")
    return []


def child(holder: Object, field: str) -> Object:
    value = holder.get(field)
    return check_keys(value) if isinstance(value, dict) else {}


def string(holder: Object, field: str) -> str:
    """A field that selects a tool. Other types are refused, since clients coerce them differently."""
    value = holder.get(field)
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    raise Unreadable(f"the response has a `{field}` that is not a string")


def index(holder: Object, field: str, lowest: int = 0) -> int | None:
    value = holder.get(field)
    if value is None or (type(value) is int and value >= lowest):
        return value
    raise Unreadable(f"the stream has an `{field}` that is not a list position")


def identifier(holder: Object, field: str) -> str:
    return as_text(holder.get(field))


_BOOKKEEPING = frozenset({"type", "id", "call_id", "index", "status", "name", "execution"})


def own_fields(item: Object) -> Object:
    """The arguments of a call whose shape is unknown: everything but its bookkeeping."""
    return {key: value for key, value in item.items() if key not in _BOOKKEEPING}
