"""OpenAI Responses: calls are items in `output`, and a stream states each one up to five times."""

from collections.abc import Hashable
from typing import Any

from holdgate.proxy.wire import values
from holdgate.proxy.wire.collector import CallPath, Collector
from holdgate.proxy.wire.limits import MAX_READINGS, Unreadable
from holdgate.proxy.wire.responses import items
from holdgate.proxy.wire.sse import Event
from holdgate.proxy.wire.values import Object

ROOT = "output"

_Path = tuple[str | int, ...]

# For each family of events: the part of the item that it fills, and the field of its `.done` event.
FAMILIES: dict[str, tuple[_Path, str]] = {
    "response.function_call_arguments": (("arguments",), "arguments"),
    "response.mcp_call_arguments": (("arguments",), "arguments"),
    "response.custom_tool_call_input": (("input",), "input"),
    "response.code_interpreter_call_code": (("code",), "code"),
    "response.shell_call_command": (("action", "commands"), "command"),
    "response.apply_patch_call_operation_diff": (("operation", "diff"), "diff"),
}
_UNFINISHED = ("response.created", "response.queued", "response.in_progress", "response.output_item.added")


def recognises(payload: Object) -> bool:
    kind = payload.get("object") or payload.get("type")
    return isinstance(payload.get(ROOT), list) or (isinstance(kind, str) and kind.split(".")[0] == "response")


def read_document(response: Object, found: Collector) -> None:
    for position, item in values.objects(response, ROOT):
        if items.is_call(item):
            for name, payload, site in items.copies(item):
                found.add((ROOT, position), name, values.as_text(payload), site)


def doubt(name: str, payload: Object) -> str:
    if name.startswith("thread."):
        return "a thread event"
    return "" if not name or payload.get("type") == name else "a misleading event name"


class Slot:
    """Everything that a stream says about one item."""

    def __init__(self) -> None:
        self.early: list[Object] = []
        self.final: list[Object] = []
        self.names: list[str] = []
        self.deltas: dict[str, dict[_Path, list[str]]] = {}
        """By the way that a client finds the item."""
        self.stated: list[dict[_Path, str]] = [{}]
        """From `.done` events, with a further version whenever one contradicts another."""

    def copies(self) -> list[Object]:
        return self.final + self.early

    def state(self, path: _Path, text: str) -> None:
        if self.stated[-1].get(path, text) != text:
            if len(self.stated) > 1:
                raise Unreadable("the stream keeps restating a tool call's arguments")
            self.stated.append(dict(self.stated[-1]))
        self.stated[-1][path] = text

    def report(self, place: CallPath, found: Collector) -> None:
        early = [item for item in self.early if items.is_call(item)]
        final = [item for item in reversed(self.final) if items.is_call(item)]
        if not early and not final:
            if "index" in self.deltas or self.stated[0]:
                found.saw_unnamed = True
            return
        if len(early) + len(final) > MAX_READINGS:
            raise Unreadable(f"the stream states one tool call more than {MAX_READINGS} times")
        rebuilt = self._rebuilt(early[-1], True) if early else self._rebuilt(final[0], False)
        certain = [copy for item in final for copy in items.copies(item)]
        tentative = [copy for item in rebuilt + early for copy in items.copies(item)]
        every = certain + tentative
        best = next((copy for copy in every if not items.foreshadows(copy.payload, None)), every[0])
        kept = [best, *certain, *(c for c in tentative if not items.foreshadows(c.payload, best.payload))]
        # A client may take the name from one copy and the arguments from another.
        stated_names = [(name, best.site) for name in self.names]
        labels = dict.fromkeys([(copy.name, copy.site) for copy in (best, *every)] + stated_names)
        texts = dict.fromkeys(values.as_text(copy.payload) for copy in kept)
        for name, site in [label for label in labels if label[0]] or labels:
            qualified = site._replace(namespace=site.namespace or best.site.namespace)
            for text in texts:
                found.add(place, name, text, qualified)

    def _rebuilt(self, base: Object, unfinished: bool) -> list[Object]:
        """The item as `.done` events and deltas give it. Deltas may follow on from what it started with."""
        versions = [_filled(base, stated, append=False) for stated in reversed(self.stated) if stated]
        for fragments in self.deltas.values():
            joined = {path: "".join(parts) for path, parts in fragments.items()}
            versions.append(_filled(base, joined, append=False))
            if unfinished:
                versions.append(_filled(base, joined, append=True))
        return versions


def _filled(item: Object, texts: dict[_Path, str], append: bool) -> Object:
    filled = {key: _copied(value) for key, value in item.items()}
    for path, text in sorted(texts.items()):
        holder: Any = filled
        if len(path) > 1:
            holder = filled[str(path[0])] = values.child(filled, str(path[0]))
        if len(path) > 2:
            if not isinstance(holder.get(path[1]), list):
                holder[path[1]] = []
            holder = holder[path[1]]
            if int(path[2]) > len(holder):
                raise Unreadable("the stream leaves a gap in a shell call's commands")
            if path[2] == len(holder):
                holder.append("")
        before = holder[int(path[-1])] if isinstance(holder, list) else holder.get(path[-1])
        holder[path[-1]] = before + text if append and isinstance(before, str) else text
    return filled


def _copied(value: Any) -> Any:
    """Deep enough for `_filled` to leave the original alone."""
    if not isinstance(value, dict):
        return value
    return {key: list(part) if isinstance(part, list) else part for key, part in value.items()}


class Output:
    """Clients find an event's item by its `output_index`, by its id, or (the SDK's helper) by position."""

    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self.by_index: dict[Hashable, Slot] = {}
        self.by_id: dict[str, Slot] = {}
        self.by_position: dict[Hashable, Slot] = {}

    def _open(self, index: int | None) -> Slot:
        slot = self.by_index[index] = self.by_index[None] = Slot()
        self.slots.append(slot)
        return slot

    def find(self, index: int | None, item_id: str) -> Slot:
        known = self.by_id.get(item_id) if index is None else None
        return known or self.by_index.get(index) or self._open(index)

    def _record(self, slot: Slot, kind: str, item: Object) -> None:
        (slot.early if kind in _UNFINISHED else slot.final).append(item)
        if item_id := values.identifier(item, "id"):
            self.by_id[item_id] = slot
        if kind in ("response.created", "response.output_item.added"):
            self.by_position[len(self.by_position)] = slot

    def item(self, kind: str, payload: Object) -> Slot:
        item = values.child(payload, "item")
        index = values.index(payload, "output_index")
        slot = self.find(index, values.identifier(item, "id"))
        if kind in _UNFINISHED and (slot.early or slot.final):
            slot = self._open(index)
        self._record(slot, kind, item)
        return slot

    def response(self, kind: str, response: Object) -> list[Slot]:
        listed = []
        for position, item in values.objects(response, ROOT):
            # The last list may leave items out, so an id says more than a position does.
            slot = self.by_id.get(values.identifier(item, "id")) if kind not in _UNFINISHED else None
            at_position = self.by_index.get(position)
            if at_position and any(item.get("id") == other.get("id") for other in at_position.early[:1]):
                slot = at_position
            listed.append(slot or at_position or self._open(position))
            self._record(listed[-1], kind, item)
        return listed

    def arguments(self, family: str, stage: str, payload: Object) -> None:
        path, field = FAMILIES[family]
        if field == "command":
            path = (*path, values.index(payload, "command_index") or 0)
        index = values.index(payload, "output_index")
        item_id = values.identifier(payload, "item_id")
        text = values.as_text(payload.get("delta" if stage == "delta" else field))
        slot = self.find(index, item_id)
        routes = (("index", slot), ("id", self.by_id.get(item_id)), ("position", self.by_position.get(index)))
        for route, target in routes:
            if target is None:
                continue
            if stage != "done":
                target.deltas.setdefault(route, {}).setdefault(path, []).append(text)
            elif route != "position":
                target.state(path, text)
        if stage == "done" and (name := values.string(payload, "name")):
            slot.names.append(name)


def read_stream(events: list[Event], found: Collector) -> None:
    output = Output()
    for name, payload in events:
        kind = payload.get("type")
        kind = kind if isinstance(kind, str) else name
        if "item" in payload:
            output.item(kind, payload)
        if "response" in payload:
            output.response(kind, values.child(payload, "response"))
        if "_call" in kind or "_call" in name:
            family, _, stage = kind.rpartition(".")
            if family not in FAMILIES:
                family, _, stage = name.rpartition(".")
            if family in FAMILIES:
                output.arguments(family, stage, payload)
    for number, slot in enumerate(output.slots):
        slot.report((ROOT, number), found)
