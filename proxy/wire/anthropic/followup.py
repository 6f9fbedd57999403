"""Follow-ups in Anthropic's Messages.

A thinking block is bound to everything before it. A follow-up's is therefore bound to the hidden turns, which the
agent's next request will lack, so it is left out. The first response's is bound only to the agent's own request.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from holdgate.proxy.wire.anthropic.reading import is_thinking
from holdgate.proxy.wire.dialect import (
    Earlier,
    ModelTurn,
    Splice,
    check_tool_choice,
    entries,
    plain_object,
    present,
    require,
)
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.usage import total
from holdgate.proxy.wire.values import Object, child, index, string

_GROWING_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def check_request(request: Object) -> None:
    messages = entries(request, "messages")
    require(
        messages and messages[-1].get("role") != "assistant", "the request starts the model's answer for it"
    )
    check_tool_choice(request, child(request, "tool_choice").get("type"))


def must_think(request: Object) -> bool:
    return child(request, "thinking").get("type") == "enabled"


def assemble(events: list[StreamEvent]) -> Object:
    message: Object = {}
    blocks: list[Object] = []
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
        payload, delta = event.payload, child(event.payload, "delta")
        if event.kind == "message_start":
            require(
                not message and not child(payload, "message").get("content"), "the stream starts unusually"
            )
            message = dict(child(payload, "message"))
        elif event.kind == "content_block_start":
            require(index(payload, "index") == len(blocks), "the stream's blocks are out of order")
            blocks.append(dict(child(payload, "content_block")))
        elif event.kind == "content_block_delta":
            at = len(blocks) - 1
            require(index(payload, "index") == at, "the stream's blocks are out of order")
            if field := _GROWING_FIELDS.get(string(delta, "type")):
                pieces.setdefault((at, field), []).append(string(delta, field))
            elif "citation" in delta:
                blocks[at]["citations"] = [*entries(blocks[at], "citations"), delta["citation"]]
        elif event.kind == "message_delta":
            message |= delta | {"usage": child(message, "usage") | present(child(payload, "usage"))}
    require(any(event.kind == "message_stop" for event in events), "the stream has no end")
    for (at, field), texts in pieces.items():
        if field != "partial_json":
            blocks[at][field] = string(blocks[at], field) + "".join(texts)
        elif (text := "".join(texts)).strip():
            blocks[at]["input"] = plain_object(text.encode(errors="surrogatepass"), "a call's input")
    return message | {"content": blocks}


def turn_of(response: Object, request: Object) -> ModelTurn:
    require(response.get("stop_reason") == "tool_use", "the model had not finished its turn")
    # The provider writes empty text blocks, and refuses to take them back.
    blocks = [b for b in entries(response, "content") if b.get("type") != "text" or string(b, "text").strip()]
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    require(
        all(block.get("type") in ("text", "tool_use") or is_thinking(block) for block in blocks)
        and all(child(call, "caller").get("type", "direct") == "direct" for call in calls),
        "the response has a block that is not text, thinking or the model's own call",
    )
    require(
        all(call.get("id") and isinstance(call.get("input"), dict) for call in calls), "a call is malformed"
    )
    history = [{"role": "assistant", "content": [present(block) for block in blocks]}]
    return ModelTurn(history, calls, child(response, "usage"), list(takewhile(is_thinking, blocks)))


def results(calls: list[Object], texts: Sequence[str]) -> list[Object]:
    blocks = [
        {"type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": True}
        for call, text in zip(calls, texts, strict=True)
    ]
    return [{"role": "user", "content": blocks}]


def extended(request: Object, hidden: list[Object]) -> Object:
    return request | {"messages": [*request["messages"], *hidden]}


def spliced(response: Object, earlier: Earlier) -> Object:
    blocks = [block for block in entries(response, "content") if not is_thinking(block)]
    require(blocks and response.get("stop_reason"), "the model gave no answer")
    usage = total(earlier.usage, child(response, "usage"))
    return response | {"content": [*earlier.thinking, *blocks], "usage": usage}


def new_splice() -> Splice:
    return _Splice()


class _Splice(Splice):
    def __init__(self) -> None:
        super().__init__()
        self._blocks = 0

    def begin(self, earlier: Earlier) -> None:
        super().begin(earlier)
        self._usage: Object = {}
        self._places: dict[int | None, int | None] = {}
        """Where each block of this response is in the agent's message. None for one that is left out."""

    def note(self, event: StreamEvent) -> None:
        if event.kind == "message_start":
            self.opened = True
        elif event.kind == "content_block_start":
            self._blocks += 1
            self.unfinished += 1
        elif event.kind == "content_block_stop":
            self.unfinished -= 1

    def rewrite(self, event: StreamEvent) -> Iterator[StreamEvent]:
        payload = event.payload
        if event.kind == "message_start":
            message = child(payload, "message")
            self._usage = child(message, "usage")
            if not self.opened:
                yield event.changed(message=message | {"usage": total(self.earlier.usage, self._usage)})
            if not self._blocks:
                for block in self.earlier.thinking:
                    yield from _thinking_events(block, self._blocks)
        elif event.kind == "message_delta":
            self._usage = self._usage | present(child(payload, "usage"))
            yield event.changed(usage=total(self.earlier.usage, self._usage))
        elif event.kind.startswith("content_block_"):
            at = index(payload, "index")
            if event.kind == "content_block_start":
                self._places[at] = None if is_thinking(child(payload, "content_block")) else self._blocks
            require(at in self._places, "the stream's blocks are out of order")
            if (place := self._places[at]) is not None:
                yield event.changed(index=place)
        else:
            yield event


def _thinking_events(block: Object, at: int) -> Iterator[StreamEvent]:
    """As the provider streams it, since some clients take the text and signature only from deltas."""

    def event(stage: str, **fields: Object) -> StreamEvent:
        kind = f"content_block_{stage}"
        return StreamEvent.of(kind, {"type": kind, "index": at, **fields})

    growing = [field for field in ("thinking", "signature") if field in block]
    yield event("start", content_block=block | dict.fromkeys(growing, ""))
    for field in growing:
        yield event("delta", delta={"type": f"{field}_delta", field: block[field]})
    yield event("stop")
