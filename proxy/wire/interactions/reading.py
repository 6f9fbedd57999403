"""Interactions: calls are `steps`. Its first version had `outputs` and `content.*` events, which are read too."""

import re
from collections.abc import Iterator

from holdgate.proxy.wire import values
from holdgate.proxy.wire.blocks import Block, Blocks
from holdgate.proxy.wire.collector import CallPath, CallSite, Collector
from holdgate.proxy.wire.sse import JSON_STRING, Event
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import Executor

ROOT = "steps"
MEDIA = ("text", "image", "audio", "video", "document")

SIGNS = (
    # Any event but a delta of text.
    re.compile(
        rb'data:(?! \{"index": ?\d++, ?"delta": ?\{(?:"text": ?%(text)s, ?"type": ?"text"'
        rb'|"type": ?"text", ?"text": ?%(text)s)\}'
        rb', ?"event_type": ?"step\.delta"\}\n\n)' % {b"text": JSON_STRING}
    ),
)

_LISTS = (ROOT, "outputs")
_FUNCTION = CallSite("arguments")
_FAMILIES = ("interaction", "step", "content")
_NOT_CALLS = frozenset({"user_input", "system_input", "model_output", "thought", *MEDIA})
_PROVIDER_RUN = frozenset(
    f"{tool}_call"
    for tool in (
        *("code_execution", "file_search", "google_maps", "google_search", "url_context"),
        *("mcp_server_tool", "processing", "retrieval", "tool_search"),
    )
)


def recognises(payload: Object) -> bool:
    if isinstance(kind := payload.get("event_type"), str):
        return kind.partition(".")[0] in _FAMILIES
    if "object" in payload:
        return bool(payload["object"] == "interaction")
    return "status" in payload and any(isinstance(payload.get(field), list) for field in _LISTS)


def doubt(name: str, payload: Object) -> str:
    kind = payload.get("event_type")
    if name and name != kind:
        return "a misleading event name"
    mislabelled = ("step" in payload and kind != "step.start") or (
        "delta" in payload and kind not in ("step.delta", "content.delta")
    )
    return "a mislabelled event" if mislabelled else ""


def ends(payload: Object) -> bool:
    return payload.get("event_type") in ("interaction.completed", "interaction.complete")


def is_call(step: Object) -> bool:
    kind = values.string(step, "type")
    return bool(step) and kind not in _NOT_CALLS and not kind.endswith("_result")


def calls_in(step: Object) -> Iterator[Object]:
    """The step itself, or any call among its content."""
    if is_call(step):
        yield step
    elif isinstance(step.get("content"), list):
        parts = (part for _, part in values.objects(step, "content"))
        yield from (part for part in parts if values.string(part, "type").endswith("_call"))


def _listed_calls(interaction: Object) -> list[Object]:
    return [
        call for field in _LISTS for _, step in values.objects(interaction, field) for call in calls_in(step)
    ]


def read_document(interaction: Object, found: Collector) -> None:
    for number, call in enumerate(_listed_calls(interaction)):
        if call.get("type") == "function_call" and "server_name" not in call:  # nearly every call
            name = values.string(call, "name") or "function"
            found.add((ROOT, number), name, values.as_text(call.get("arguments")), _FUNCTION)
        else:
            _report((ROOT, number), [call], [], found)
    if "event_type" in interaction:
        read_stream([("", interaction)], found)


def read_stream(events: list[Event], found: Collector) -> None:
    blocks = Blocks()
    for name, payload in events:
        kind = payload.get("event_type") or name
        if not (isinstance(kind, str) and ("event_type" in payload or kind.partition(".")[0] in _FAMILIES)):
            continue
        index = values.index(payload, "index")
        for field in ("step", "content"):
            for call in calls_in(values.child(payload, field)):
                (
                    blocks.open(index) if kind.endswith(".start") else blocks.at(index) or blocks.open(index)
                ).add(call)
                index = index if call is payload[field] else None
        if not _take_delta(blocks, index, values.child(payload, "delta")):
            found.saw_unnamed = True
        if kind.endswith(".stop"):
            blocks.stop(index)
        _take_listing(blocks, _listed_calls(values.child(payload, "interaction")))
    for number, block in enumerate(blocks.calls):
        _report(
            (ROOT, number), block.copies, block.by_index.texts() if block.by_index.fragments else [], found
        )


def _take_delta(blocks: Blocks, index: int | None, delta: Object) -> bool:
    """False for arguments that belong to no call."""
    given = delta.get("arguments", delta.get("partial_arguments"))
    restates = values.string(delta, "type").endswith("_call") or bool(delta.get("name"))
    if restates:
        copy = {
            key: value for key, value in delta.items() if not (key == "arguments" and isinstance(value, str))
        }
        (blocks.at(index) or blocks.open(index)).add(copy)
    if isinstance(given, str):
        return not given or blocks.feed(index, given)
    if given and not restates:
        if (block := blocks.at(index)) is None:
            return False
        block.add({"arguments": given})
    return True


def _take_listing(blocks: Blocks, listed: list[Object]) -> None:
    """A listing repeats calls, and may leave some out, so an id says more than a position does."""
    by_id: dict[str, Block] = {
        values.identifier(copy, "id"): block for block in blocks.calls for copy in block.copies
    }
    for position, call in enumerate(listed):
        call_id = values.identifier(call, "id")
        block = by_id.get(call_id) if call_id else next(iter(blocks.calls[position:]), None)
        (block or blocks.open(None)).add(call)


def _report(place: CallPath, copies: list[Object], streamed: list[str], found: Collector) -> None:
    """A client may take the name from one copy and the arguments from another, or merge the copies' arguments."""
    kinds = list(dict.fromkeys(filter(None, (values.string(copy, "type") for copy in copies))))
    kinds = [kind for kind in kinds if kind != "arguments_delta"] or ["function_call"]
    names = dict.fromkeys(filter(None, (values.string(copy, "name") for copy in copies)))
    # Clients pick a built-in tool by its type, so a name must not stand in for that.
    built_in = [kind for kind in kinds if kind in _PROVIDER_RUN and kind != "mcp_server_tool_call"]
    names = dict.fromkeys([*(kind.removesuffix("_call") for kind in built_in), *names])
    stated = [each for copy in copies if (each := _arguments_of(copy)) not in (None, {}, "")]
    objects = [each for each in stated if isinstance(each, dict)]
    merged = [{key: value for each in objects for key, value in each.items()}] if len(objects) > 1 else []
    texts = [*streamed, *map(values.as_text, (*reversed(stated), *merged))] or [""]
    executor: Executor = "provider" if _PROVIDER_RUN.issuperset(kinds) else "client"
    servers = dict.fromkeys(filter(None, (values.string(copy, "server_name") for copy in copies))) or ("",)
    for server in servers:
        for name in names or (kinds[0].removesuffix("_call"),):
            for text in dict.fromkeys(texts):
                found.add(place, name, text, CallSite("arguments", executor, server))


def _arguments_of(copy: Object) -> object:
    if "arguments" in copy or copy.get("type") in ("function_call", "arguments_delta", None):
        return copy.get("arguments")
    return {
        key: value
        for key, value in values.own_fields(copy).items()
        if key not in ("signature", "server_name")
    }
