"""Anthropic Messages: calls are blocks in `content`."""

from holdgate.proxy.wire import values
from holdgate.proxy.wire.blocks import Fragments
from holdgate.proxy.wire.collector import CallPath, CallSite, Collector
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.sse import Event
from holdgate.proxy.wire.values import Object

ROOT = "content"

_NOT_CALLS = frozenset(
    {"text", "thinking", "redacted_thinking", "container_upload", "compaction", "fallback"}
    | {"mcp_tool_listing"}
)
_TYPES = (
    *("message", "message_start", "message_delta", "message_stop"),
    *("content_block_start", "content_block_delta", "content_block_stop"),
)
_PROVIDER_RUN = ("server_tool_use", "mcp_tool_use")


def is_call(block: Object) -> bool:
    kind = values.string(block, "type")
    return bool(block) and kind not in _NOT_CALLS and not kind.endswith("_tool_result")


def is_thinking(block: Object) -> bool:
    return block.get("type") in ("thinking", "redacted_thinking")


def recognises(payload: Object) -> bool:
    return isinstance(payload.get(ROOT), list) or payload.get("type") in _TYPES


def read_document(message: Object, found: Collector) -> None:
    for position, block in values.objects(message, ROOT):
        if is_call(block):
            _add((ROOT, position), block, [""], found)


def _add(place: CallPath, block: Object, streamed: list[str], found: Collector) -> None:
    """Each of `streamed` is what some client got from deltas. If empty, it keeps the block's own input."""
    kind = values.string(block, "type")
    name = values.string(block, "name") or kind
    known = "input" in block or kind.endswith("tool_use")
    own = values.as_text(block.get("input") if known else values.own_fields(block))
    site = CallSite(
        "input" if known else "",
        "provider" if kind in _PROVIDER_RUN else "client",
        values.string(block, "server_name" if kind == "mcp_tool_use" else "toolset_name"),
    )
    for text in streamed:
        found.add(place, name, text or own, site)
    if own not in ("", "{}") and any(streamed):
        found.add(place, name, own, site)


def doubt(name: str, payload: Object) -> str:
    if name in ("", "ping") or payload.get("type", name) != name:
        return "a missing or misleading event name"
    delta = values.child(payload, "delta")
    if payload.get("replayed") or delta.get("replayed"):
        return "a replayed delta"
    if "partial_json" in delta and (name, delta.get("type")) != ("content_block_delta", "input_json_delta"):
        return "a mislabelled delta"
    return "a mislabelled block" if "content_block" in payload and name != "content_block_start" else ""


class _Client:
    """Sends each delta to a block. Clients find it by the index that it declared, or by its position."""

    def __init__(self) -> None:
        self.inputs: dict[int, Fragments] = {}
        """By the block's order of arrival."""
        self.targets: dict[int, Fragments] = {}
        """By the index that a delta gives."""
        self.failed = False

    def open(self, arrival: int, index: int) -> None:
        self.inputs[arrival] = self.targets[index] = Fragments()

    def texts(self, arrival: int) -> list[str]:
        given = self.inputs.get(arrival)
        return given.texts() if given and (given.fragments or not self.failed) else []


class _Message:
    def __init__(self) -> None:
        self.blocks: list[Object] = []
        self.started = False
        self.latest = -1
        # The SDK's helper goes by position. Its beta helper also forgets a block that is incomplete.
        self.clients = self.by_index, self.helper, self.beta_helper = _Client(), _Client(), _Client()

    def start(self, message: Object) -> None:
        for position, block in values.objects(message, ROOT):
            self.open(position, block, helpers_see=not self.started)
        self.started = True

    def open(self, index: int | None, block: Object, helpers_see: bool = True) -> None:
        self.latest = self.latest + 1 if index is None else index
        self.by_index.open(len(self.blocks), self.latest)
        for helper in (self.helper, self.beta_helper) if helpers_see else ():
            helper.open(len(self.blocks), len(helper.targets))
        self.blocks.append(block)

    def feed(self, index: int, fragment: str) -> bool:
        """Returns whether any client has a block for it."""
        placed = False
        for client in self.clients:
            if target := client.targets.get(index):
                target.fragments.append(fragment)
                placed = True
            else:
                client.failed = True
        return placed

    def stop(self, index: int, incomplete: bool) -> None:
        for client in self.clients:
            if target := client.targets.get(index):
                target.stop()
        if incomplete and index in self.beta_helper.targets:
            if index != len(self.beta_helper.targets) - 1:
                raise Unreadable("the stream withdraws a content block that is not its latest")
            del self.beta_helper.targets[index]

    def index(self, payload: Object) -> int:
        index = values.index(payload, "index")
        return self.latest if index is None else index


def read_stream(events: list[Event], found: Collector) -> None:
    message = _Message()
    for name, payload in events:
        if "content_block" in payload:
            message.open(values.index(payload, "index"), values.child(payload, "content_block"))
        if "message" in payload:
            message.start(values.child(payload, "message"))
        fragment = values.as_text(values.child(payload, "delta").get("partial_json"))
        if fragment and not message.feed(message.index(payload), fragment):
            found.saw_unnamed = True
        if name == "content_block_stop" or payload.get("type") == "content_block_stop":
            message.stop(message.index(payload), bool(payload.get("incomplete")))
    calls = [(arrival, block) for arrival, block in enumerate(message.blocks) if is_call(block)]
    for number, (arrival, block) in enumerate(calls):
        texts = dict.fromkeys(text for client in message.clients for text in client.texts(arrival))
        _add((ROOT, number), block, [*texts] or [""], found)
