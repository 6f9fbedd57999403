"""Which tools a request offers the model, in any of the formats."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from holdgate.proxy.wire import values
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.lookup import one_or_more
from holdgate.proxy.wire.sse import Stream
from holdgate.proxy.wire.values import Object

ANY_NAME = ""
"""Stands for the tools of a server or toolset, which the request does not list."""

_HOLDERS = ("function", "custom")
# A body that declares a tool has one of these, unless it spells the key with an escape or is not UTF-8.
_SIGNS = (b"tool", b"functions", b"\\u00", b"\0")


class Tool(NamedTuple):
    namespace: str
    name: str


class Declared:
    def __init__(self, documents: Iterable[Any] = ()) -> None:
        """`documents` are the ways to read one request. They differ only where it repeats a key."""
        views = [dict.fromkeys(_in_request(document)) for document in documents]
        self.tools = list(dict.fromkeys(tool for view in views for tool in view if tool.name != ANY_NAME))
        """Those that any view has."""
        self._certain = set(views[0]).intersection(*views[1:]) if views else set()
        self._certain_names = {tool.name for tool in self._certain}

    def has(self, namespace: str, name: str) -> bool:
        if not namespace:
            return name in self._certain_names
        spellings = (Tool(namespace, name), Tool(namespace, ANY_NAME), Tool("", name))
        return not self._certain.isdisjoint(spellings)


def declared_in_request(body: bytes) -> Declared:
    """Raises Unreadable for a body that could declare tools and is not JSON."""
    if not any(sign in body for sign in _SIGNS):
        return Declared()
    try:
        return Declared(values.parse_views(body))
    except (ValueError, Unreadable):
        raise Unreadable(
            "the request is not readable JSON, so the tools that it declares are unknown"
        ) from None


def declared_in_response(body: bytes) -> Declared:
    """A stored Response is fetched with no request body, and repeats the tools that it was made with."""
    try:
        return Declared(values.parse_views(body))
    except ValueError:
        copies = (payload.get("response") for _, payload in Stream(body, ADAPTERS["responses"].doubt).events)
        return Declared(copy for copy in copies if isinstance(copy, dict) and copy.get("tools"))


def _in_request(request: Any) -> Iterator[Tool]:
    if not isinstance(request, dict):
        return
    entries = one_or_more(request, "tools") + one_or_more(request, "functions")
    for item in one_or_more(request, "input") + one_or_more(request, "messages"):
        if "tools" in item and item.get("type") != "mcp_list_tools":  # the provider runs those
            entries += one_or_more(item, "tools")
        if isinstance(item.get("content"), str):  # as in most turns of a long conversation
            continue
        for block in one_or_more(item, "content"):
            if block.get("type") == "tool_addition":
                entries += [
                    each for tool in one_or_more(block, "tool") for each in one_or_more(tool, "definition")
                ]
    for entry in entries:
        yield from _in_entry(entry, "")
    for adapter in ADAPTERS.values():
        yield from (Tool("", values.well_formed(name)) for name in adapter.tool_names(request) if name)


def _in_entry(entry: Object, namespace: str) -> Iterator[Tool]:
    kind = _text(entry, "type")
    if kind == "namespace":
        for member in one_or_more(entry, "tools"):
            yield from _in_entry(member, _text(entry, "name"))
        return
    holders = [entry, *(holder for field in _HOLDERS for holder in one_or_more(entry, field))]
    if names := [name for holder in holders if (name := _text(holder, "name"))]:
        yield from (Tool(namespace, name) for name in names)
    elif kind == "mcp" or "_toolset" in kind:
        yield Tool(_text(entry, "server_label") or kind.partition("_toolset")[0], ANY_NAME)
    elif kind not in ("", *_HOLDERS):  # a built-in tool, whose calls are named after its type
        yield Tool(namespace, kind.removesuffix("_use_preview"))


def _text(holder: Object, field: str) -> str:
    value = holder.get(field)
    return values.well_formed(value) if isinstance(value, str) else ""
