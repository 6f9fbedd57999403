"""Follow-ups in Converse. Claude's reasoning is bound as its thinking is in Messages, and is treated alike."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from holdgate.proxy.wire.converse.reading import DELTA, INDEX, ROOT, START, STOP
from holdgate.proxy.wire.dialect import (
    Earlier,
    ModelTurn,
    Splice,
    check_tool_choice,
    entries,
    plain_object,
    require,
)
from holdgate.proxy.wire.events import FrameEvent, StreamEvent
from holdgate.proxy.wire.usage import total
from holdgate.proxy.wire.values import Object, child, index, string
from holdgate.schemas.calls import as_json

_REASONING = "reasoningContent"


def check_request(request: Object) -> None:
    messages, config = entries(request, "messages"), child(request, "toolConfig")
    require(
        messages and messages[-1].get("role") != "assistant", "the request starts the model's answer for it"
    )
    require(config, "the provider takes a tool's result only in a request with a toolConfig")
    specs = [tool for tool in entries(config, "tools") if "cachePoint" not in tool]
    check_tool_choice({"tools": specs}, next(iter(child(config, "toolChoice")), None))


def must_think(request: Object) -> bool:
    fields = child(request, "additionalModelRequestFields")
    return any(child(fields, name).get("type") == "enabled" for name in ("thinking", "reasoning_config"))


def assemble(events: list[StreamEvent]) -> Object:
    starts: dict[int | None, Object] = {}
    deltas: dict[int | None, list[Object]] = {}
    response: Object = {}
    for event in events:
        require(event.kind != "error", "the stream has an error")
        at = index(event.payload, INDEX)
        if event.kind == START:
            require(at not in deltas, "the stream's blocks are out of order")
            starts[at], deltas[at] = child(event.payload, "start"), []
        elif event.kind == DELTA:
            deltas.setdefault(at, []).append(child(event.payload, "delta"))
        elif event.kind in ("messageStop", "metadata"):
            response |= event.payload
    content = [_block(starts.get(at, {}), pieces) for at, pieces in deltas.items()]
    return response | {ROOT: {"message": {"role": "assistant", "content": content}}}


def _block(start: Object, deltas: list[Object]) -> Object:
    def joined(kind: str, field: str) -> str:
        return "".join(string(child(delta, kind) if kind else delta, field) for delta in deltas)

    kinds = {key for each in (start, *deltas) for key in each} - {"citation"}
    if kinds == {"toolUse"}:
        text = as_json(joined("toolUse", "input")).encode(errors="surrogatepass")
        return {"toolUse": child(start, "toolUse") | {"input": plain_object(text, "a call's input")}}
    if kinds == {_REASONING}:
        if redacted := joined(_REASONING, "redactedContent"):
            return {_REASONING: {"redactedContent": redacted}}
        signed = {"signature": signature} if (signature := joined(_REASONING, "signature")) else {}
        return {_REASONING: {"reasoningText": {"text": joined(_REASONING, "text"), **signed}}}
    return {"text": joined("", "text")} if kinds <= {"text"} else dict.fromkeys(kinds)


def _blocks(response: Object) -> list[Object]:
    return entries(child(child(response, ROOT), "message"), "content")


def turn_of(response: Object, request: Object) -> ModelTurn:
    require(response.get("stopReason") == "tool_use", "the model had not finished its turn")
    # The provider writes empty text blocks, and refuses to take them back.
    blocks = [block for block in _blocks(response) if "text" not in block or string(block, "text").strip()]
    require(
        all(list(block) in (["text"], ["toolUse"], [_REASONING]) for block in blocks),
        "the response has a block that is not text, reasoning or a call",
    )
    calls = [child(block, "toolUse") for block in blocks if "toolUse" in block]
    require(
        all(call.get("toolUseId") and isinstance(call.get("input"), dict) for call in calls),
        "a call is malformed",
    )
    for call in calls:
        call.pop("type", None)  # a request takes only the type of the provider's own calls
    reasoning = list(takewhile(lambda block: _REASONING in block, blocks))
    return ModelTurn([{"role": "assistant", "content": blocks}], calls, child(response, "usage"), reasoning)


def results(calls: list[Object], texts: Sequence[str]) -> list[Object]:
    """With no `status`, which only some models take."""
    blocks = [
        {"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": text}]}}
        for call, text in zip(calls, texts, strict=True)
    ]
    return [{"role": "user", "content": blocks}]


def extended(request: Object, hidden: list[Object]) -> Object:
    return request | {"messages": [*request["messages"], *hidden]}


def spliced(response: Object, earlier: Earlier) -> Object:
    blocks = [block for block in _blocks(response) if _REASONING not in block]
    require(blocks and response.get("stopReason"), "the model gave no answer")
    message = response[ROOT]["message"] | {"content": [*earlier.thinking, *blocks]}
    return response | {ROOT: {"message": message}, "usage": total(earlier.usage, child(response, "usage"))}


def new_splice() -> Splice:
    return _Splice()


class _Splice(Splice):
    def __init__(self) -> None:
        self._open: set[int] = set()
        self._blocks = 0
        super().__init__()

    def begin(self, earlier: Earlier) -> None:
        super().begin(earlier)
        self._places: dict[int, int | None] = {}
        """Where each block of this response is in the agent's message. None for one that is left out."""

    def note(self, event: StreamEvent) -> None:
        self.opened |= event.kind == "messageStart"
        if (at := index(event.payload, INDEX)) is not None:
            (self._open.discard if event.kind == STOP else self._open.add)(at)
            self._blocks, self.unfinished = max(self._blocks, at + 1), len(self._open)

    def rewrite(self, event: StreamEvent) -> Iterator[StreamEvent]:
        if event.kind == "messageStart":
            if not self.opened:
                yield event
            for block in () if self._blocks else self.earlier.thinking:
                yield from _reasoning_events(child(block, _REASONING), self._blocks)
        elif event.kind == "metadata":
            yield event.changed(usage=total(self.earlier.usage, child(event.payload, "usage")))
        elif (at := index(event.payload, INDEX)) is None:
            yield event
        else:
            is_reasoning = _REASONING in child(event.payload, "delta")
            if (place := self._places.setdefault(at, None if is_reasoning else self._blocks)) is not None:
                yield event.changed(**{INDEX: place})


def _reasoning_events(reasoning: Object, at: int) -> Iterator[StreamEvent]:
    for field, value in (child(reasoning, "reasoningText") or reasoning).items():
        yield FrameEvent.of(DELTA, {INDEX: at, "delta": {_REASONING: {field: value}}})
    yield FrameEvent.of(STOP, {INDEX: at})
