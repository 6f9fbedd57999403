"""Follow-ups in OpenAI's Responses.

A follow-up repeats the refused turn in its `input` and does not refer to it by id, so it needs nothing stored.
"""

from collections.abc import Iterator, Sequence

from holdgate.proxy.wire.dialect import (
    Earlier,
    ModelTurn,
    Splice,
    check_tool_choice,
    entries,
    present,
    require,
)
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.usage import total
from holdgate.proxy.wire.values import Object, child, index, string

ANSWERABLE = ("function_call", "custom_tool_call", "apply_patch_call", "shell_call")
_BESIDE_CALLS = ("message", "reasoning", "mcp_list_tools")
_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS = ("response.completed", "response.incomplete")


def check_request(request: Object) -> None:
    require(not request.get("conversation"), "the provider has put the refused call in a conversation")
    require(not request.get("background"), "the response runs in the background")
    choice, allowed = request.get("tool_choice"), child(request, "tool_choice")
    if allowed.get("type") == "allowed_tools":
        check_tool_choice(allowed, allowed.get("mode"))
    else:
        check_tool_choice(request, choice)


def must_think(request: Object) -> bool:
    return False


def assemble(events: list[StreamEvent]) -> Object:
    endings = [child(event.payload, "response") for event in events if event.kind in _ENDINGS]
    require(len(endings) == 1, "the stream has not exactly one end")
    # Some providers leave the last list empty.
    done = [child(event.payload, "item") for event in events if event.kind == "response.output_item.done"]
    return endings[0] | {"output": entries(endings[0], "output") or done}


def turn_of(response: Object, request: Object) -> ModelTurn:
    require(response.get("status") in (None, "completed"), "the model had not finished its turn")
    items = [present(item) for item in entries(response, "output")]
    calls = [item for item in items if item.get("type") not in _BESIDE_CALLS]
    require(all(map(is_answerable, calls)), "the response has a call whose result the proxy cannot write")
    if request.get("store") is False:
        require(
            all(item.get("encrypted_content") for item in items if item.get("type") == "reasoning"),
            "the provider neither stored the model's reasoning nor sent it encrypted",
        )
    return ModelTurn(items, calls, child(response, "usage"))


def is_answerable(call: Object) -> bool:
    return call.get("type") in ANSWERABLE and bool(call.get("call_id"))


def results(calls: list[Object], texts: Sequence[str]) -> list[Object]:
    return [_result(call, text) for call, text in zip(calls, texts, strict=True)]


def _result(call: Object, text: str) -> Object:
    result = {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": text}
    if call["type"] == "apply_patch_call":
        result["status"] = "failed"
    elif call["type"] == "shell_call":
        result["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]
    return result


def input_of(request: Object) -> list[Object]:
    given = request.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else entries(request, "input")


def extended(request: Object, hidden: list[Object]) -> Object:
    return request | {"input": [*input_of(request), *hidden]}


def spliced(response: Object, earlier: Earlier) -> Object:
    said = any(item.get("type") != "reasoning" for item in entries(response, "output"))
    require(said and response.get("status") in (None, "completed", "incomplete"), "the model gave no answer")
    usage = total(earlier.usage, child(response, "usage"))
    return response | {"usage": usage} if usage else response


def new_splice() -> Splice:
    return _Splice()


class _Splice(Splice):
    def __init__(self) -> None:
        self._items: list[Object] = []
        self._sequence = 0
        super().__init__()

    def begin(self, earlier: Earlier) -> None:
        super().begin(earlier)
        self._before = list(self._items)
        self._continues = self.opened

    def note(self, event: StreamEvent) -> None:
        payload = event.payload
        if type(number := payload.get("sequence_number")) is int:
            self._sequence = number + 1
        if event.kind in _OPENINGS:
            self.opened = True
            self.id = self.id or string(child(payload, "response"), "id")
        elif event.kind == "response.output_item.added":
            self.unfinished += 1
        elif event.kind == "response.output_item.done":
            self.unfinished -= 1
            self._items.append(child(payload, "item"))

    def rewrite(self, event: StreamEvent) -> Iterator[StreamEvent]:
        if self._continues and event.kind in _OPENINGS:
            return
        payload = event.payload
        changes: Object = {"sequence_number": self._sequence} if "sequence_number" in payload else {}
        if (at := index(payload, "output_index")) is not None:
            changes["output_index"] = len(self._before) + at
        if response := child(payload, "response"):
            changes["response"] = self._as_one(response) if event.kind in _ENDINGS else response
        yield event.changed(**changes)

    def _as_one(self, response: Object) -> Object:
        own = entries(response, "output")
        usage = total(self.earlier.usage, child(response, "usage"))
        changes = {"id": self.id, "output": own and [*self._before, *own], "usage": usage}
        return response | {key: value for key, value in changes.items() if value}
