"""OpenAI Chat Completions: calls are fields of each choice's `message`, or of its `delta`."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from holdgate.proxy.wire import values
from holdgate.proxy.wire.collector import CallPath, CallSite, Collector
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.sse import Event
from holdgate.proxy.wire.values import Object

ROOT = "choices"

_FUNCTION = CallSite("arguments")
_CUSTOM = CallSite("input", freeform=True)
_EXECUTED = CallSite("arguments", "provider")
_FLAT = CallSite("")


class _Part(NamedTuple):
    """A call, or in a stream a fragment of one."""

    field: str
    """Where its entry keeps it. Empty when the entry itself is the call."""
    name: str
    arguments: str
    site: CallSite


_BLANK = _Part("", "", "", _FUNCTION)


def _part(field: str, holder: Object, site: CallSite, default_name: str = "") -> list[_Part]:
    name = values.string(holder, "name") or default_name
    arguments = values.as_text(holder.get(site.field) if site.field else values.own_fields(holder))
    return [_Part(field, name, arguments, site)] if name or arguments else []


def parts_of(entry: Object) -> list[_Part]:
    """The calls in one entry of `tool_calls`. Blank objects are not calls; unknown shapes are."""
    parts = _part("function", values.child(entry, "function"), _FUNCTION)
    if "custom" in entry:
        parts += _part("custom", values.child(entry, "custom"), _CUSTOM)
    if parts:
        return parts
    kind = values.string(entry, "type")
    if kind in ("", "function", "custom"):
        return _part("", entry, _FUNCTION)
    field = kind if values.child(entry, kind) else ""
    holder = entry[field] if field else entry
    return _part(field, holder, _FUNCTION if "arguments" in holder else _FLAT, kind)


def recognises(payload: Object) -> bool:
    return isinstance(payload.get(ROOT), list)


def read_document(completion: Object, found: Collector) -> None:
    for position, choice in values.objects(completion, ROOT):
        for field in ("message", "delta"):
            if message := values.child(choice, field):
                _read_message((ROOT, position, field), message, found)


def _read_message(place: CallPath, message: Object, found: Collector) -> None:
    for position, entry in values.objects(message, "tool_calls"):
        for part in parts_of(entry):
            found.add((*place, "tool_calls", position, part.field), part.name, part.arguments, part.site)
    if "function_call" in message:
        for part in _part("", values.child(message, "function_call"), _FUNCTION):
            found.add((*place, "function_call"), part.name, part.arguments, part.site)
    if "executed_tools" in message:
        _read_executed(place, values.objects(message, "executed_tools"), found)


def _read_executed(place: CallPath, entries: Iterable[tuple[int, Object]], found: Collector) -> None:
    for position, entry in entries:
        for part in _part("", entry, _EXECUTED, values.string(entry, "type")):
            found.add((*place, "executed_tools", position), part.name, part.arguments, part.site)


def doubt(name: str, payload: Object) -> str:
    if name.startswith("thread."):
        return "a thread event"
    return "" if payload.get("object") == "chat.completion.chunk" else "a chunk of another kind"


class _Joined:
    """The fragments that some client takes to be one call."""

    def __init__(self, number: int, call_id: str = "") -> None:
        self.number = number
        self.call_id = call_id
        self.names: list[str] = []
        self.arguments: list[str] = []
        self.origins: dict[CallSite, None] = {}

    def extend(self, part: _Part, number: int) -> None:
        """It counts as a reading of the call that first named it."""
        if part is _BLANK:
            return
        if part.name:
            self.number = self.number if self.names else number
            self.names.append(part.name)
        if part.arguments:
            self.arguments.append(part.arguments)
        self.origins[part.site] = None

    def report(self, place: CallPath, found: Collector) -> None:
        """Clients join the pieces of a name, or keep just one of them."""
        joined = "".join(self.names)
        pieces = dict.fromkeys(self.names)
        arguments = "".join(self.arguments)
        for name in (*pieces, joined) if len(pieces) == 1 else (joined, *pieces):
            for site in self.origins if name else ():
                found.add(place, name, arguments, site)


class ToolCalls:
    """One choice's fragments, sorted into calls as their sender most likely meant."""

    def __init__(self) -> None:
        self.calls: list[_Joined] = []
        self._latest: dict[int | None, _Joined] = {}
        self._by_id: dict[tuple[int | None, str], _Joined] = {}

    def take(self, index: int | None, entry: Object, part: _Part) -> int:
        """Returns the number of the call that takes it."""
        call_id = values.identifier(entry, "id")
        call = self._by_id.get((index, call_id)) or self._latest.get(index)
        if call is None or (part.name and call.names and _starts_another(call, index, call_id, part)):
            call = _Joined(len(self.calls), call_id)
            self.calls.append(call)
        if call_id:
            self._by_id[index, call_id] = call
        self._latest[index] = self._latest[None] = call
        call.extend(part, call.number)
        return call.number


def _starts_another(call: _Joined, index: int | None, call_id: str, part: _Part) -> bool:
    if call_id and call_id != call.call_id:
        return True
    opens = index is None and part.arguments.lstrip().startswith("{")
    return opens and bool(call.arguments) and call.arguments[-1].rstrip().endswith("}")


class _Choice:
    def __init__(self) -> None:
        self.legacy = _Joined(0)
        self.meant = ToolCalls()
        self.chunks: list[list[tuple[int | None, _Part, int]]] = []
        """Each fragment with its index and the number of the call that it was meant for."""
        self.regular = True
        """Each index is its call's position, so every client sorts the fragments alike."""

    def feed(self, delta: Object) -> None:
        chunk = []
        for _, entry in values.objects(delta, "tool_calls"):
            index = values.index(entry, "index", lowest=-1)
            for part in parts_of(entry) or (_BLANK,):
                number = len(self.meant.calls) - 1 if part is _BLANK else self.meant.take(index, entry, part)
                self.regular &= index == number
                chunk.append((index, part, number))
        self.chunks.append(chunk)
        if "function_call" in delta:
            for part in _part("", values.child(delta, "function_call"), _FUNCTION):
                self.legacy.extend(part, 0)

    def report(self, place: CallPath, found: Collector) -> None:
        if any(call.arguments and not call.names for call in (*self.meant.calls, self.legacy)):
            found.saw_unnamed = True
        if any(len(call.origins) > 1 for call in self.meant.calls):
            raise Unreadable("the stream gives one tool call two different types")
        calls = self.meant.calls
        if not self.regular:
            calls = calls + self._by_index() + self._by_position()
        for call in calls:
            field = "custom" if _CUSTOM in call.origins else "function"
            call.report((*place, "tool_calls", call.number, field), found)
        self.legacy.report((*place, "function_call"), found)

    def _by_index(self) -> list[_Joined]:
        """A client that ignores ids fuses the calls that share an index."""
        calls: dict[int, _Joined] = {}
        for index, part, number in chain.from_iterable(self.chunks):
            if index is not None:
                calls.setdefault(index, _Joined(number)).extend(part, number)
        return list(calls.values())

    def _by_position(self) -> list[_Joined]:
        """The SDK's helper takes an index as a list position. It fails if a chunk leaves one past the end."""
        calls: list[_Joined] = []
        for chunk in self.chunks:
            highest = -1
            for index, part, number in chunk:
                if index is None:
                    return []
                highest = max(highest, index)
                if not calls or index >= len(calls):
                    calls.append(_Joined(number))
                calls[min(index, len(calls) - 1)].extend(part, number)
            if highest >= len(calls):
                return []
        return calls


def read_stream(events: list[Event], found: Collector) -> None:
    choices: dict[int, _Choice] = {}
    for _, payload in events:
        if ROOT not in payload:
            continue
        for position, choice in values.objects(payload, ROOT):
            index = values.index(choice, "index")
            index = position if index is None else index
            if index not in choices:
                choices[index] = _Choice()
            delta = values.child(choice, "delta")
            choices[index].feed(delta)
            if "executed_tools" in delta:  # sent whole, and again with their output
                entries = values.objects(delta, "executed_tools")
                numbered = ((values.index(entry, "index") or 0, entry) for _, entry in entries)
                _read_executed((ROOT, index, "message"), numbered, found)
            if "message" in choice:
                _read_message((ROOT, index, "message"), values.child(choice, "message"), found)
    for index, assembled in choices.items():
        assembled.report((ROOT, index, "message"), found)
