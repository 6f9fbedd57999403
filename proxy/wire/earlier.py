"""The calls in a request's own messages, in any of the formats."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from holdgate.proxy.wire import values
from holdgate.proxy.wire.adapters import ADAPTERS, READERS
from holdgate.proxy.wire.anthropic import reading as anthropic
from holdgate.proxy.wire.chat import reading as chat
from holdgate.proxy.wire.collector import WRAPPERS, Collector
from holdgate.proxy.wire.limits import NO_LIMITS, Unreadable
from holdgate.proxy.wire.responses import items
from holdgate.proxy.wire.responses import reading as responses
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import Call, WireFormat

_CHAT_FIELDS = frozenset({"function_call", "executed_tools"})


class Earlier(NamedTuple):
    calls: list[Call]
    refers_to_stored: bool
    """Some item is only an id, and the provider has the rest."""


def earlier_in(views: Iterable[Any], names_only: bool, wire_format: WireFormat = "chat") -> Earlier:
    """With `names_only`, one call may stand for all of its tool's. Raises Unreadable."""
    calls, refers_to_stored = [], False
    for request in views:
        if not isinstance(request, dict):
            raise Unreadable("the request is not an object")
        values.check_keys(request)
        own = ADAPTERS[wire_format]
        refers_to_stored |= any(map(request.get, own.cache_fields))
        if (history := own.history(request)) is not None:
            found = Collector(NO_LIMITS)
            for reader in READERS[wire_format]:
                if reader is own or reader.recognises(history):
                    reader.read_document(history, found)
            calls += found.calls()
            continue
        blocks, entries, others = _in_messages(request.get("messages"))
        given = _objects(request.get("input"))
        refers_to_stored |= any(map(_is_reference, given))
        output = [
            item for item in given if item.get("type") and items.is_call(item) and not _is_reference(item)
        ]
        if names_only:
            blocks, entries, output = _one_of_each(blocks), _one_of_each(entries), _one_of_each(output)
        if blocks or entries or others or output:
            found = Collector(NO_LIMITS)
            anthropic.read_document({anthropic.ROOT: blocks}, found)
            messages = [{"tool_calls": entries}, *others]
            chat.read_document({chat.ROOT: [{"message": each} for each in messages]}, found)
            responses.read_document({responses.ROOT: output}, found)
            calls += found.calls()
    return Earlier(calls, refers_to_stored)


def _in_messages(messages: Any) -> tuple[list[Object], list[Object], list[Object]]:
    """Messages' blocks, Chat's `tool_calls`, and the messages that have Chat's rarer fields."""
    blocks: list[Object] = []
    entries, others = [], []
    for message in _objects(messages):
        if type(content := message.get("content")) is list:
            blocks += _call_blocks(content, message.get("role") == "assistant")
        if len(message) > 2 or content is None:  # most have only a role and content
            entries += _objects(message.get("tool_calls"))
            if not _CHAT_FIELDS.isdisjoint(message):
                others.append({field: message[field] for field in _CHAT_FIELDS if field in message})
    return blocks, entries, others


def _call_blocks(content: list[Any], by_model: bool) -> Iterator[Object]:
    for block in content:
        if isinstance(block, dict) and (kind := block.get("type")) != "text":
            is_use = isinstance(kind, str) and kind.endswith("tool_use")
            if is_use or (by_model and kind != "refusal" and anthropic.is_call(block)):
                yield block


def _is_reference(item: Object) -> bool:
    kind = item.get("type")
    return kind == "item_reference" or (not kind and "id" in item and "role" not in item)


def _objects(value: Any) -> list[Object]:
    if isinstance(value, list):
        return [each for each in value if isinstance(each, dict)]
    if value and isinstance(value, dict):
        raise Unreadable("the request has an object where a list should be")
    return []


def _one_of_each(calls: list[Object]) -> list[Object]:
    distinct: dict[Hashable, Object] = {}
    for call in calls:
        holder = call.get("function")
        name = (holder if isinstance(holder, dict) else call).get("name")
        place = call.get("namespace") or call.get("server_label") or call.get("server_name")
        tool = call.get("type"), name, place or call.get("toolset_name")
        try:
            distinct.setdefault(tool if name and name not in WRAPPERS else id(call), call)
        except TypeError:
            raise Unreadable("the request names a tool with something other than text") from None
    return list(distinct.values())
