"""Follow-ups in OpenAI's Chat Completions."""

from collections.abc import Iterator, Sequence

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
from holdgate.schemas.calls import as_json

_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")
_SENT_BACK = {*_TEXTS, "role", "tool_calls", "reasoning_details", "extra_content", "thought_signature"}
"""Other providers of this format keep signed reasoning in the last three, and want it back."""
_ONLY_FOR_READING = {"annotations", "channel"}
_BETWEEN_TEXTS = "\n\n"


def check_request(request: Object) -> None:
    messages = entries(request, "messages")
    require(
        messages and messages[-1].get("role") != "assistant", "the request starts the model's answer for it"
    )
    require(request.get("n") in (None, 1), "the request asks for several choices")
    check_tool_choice(request, request.get("tool_choice"))


def must_think(request: Object) -> bool:
    return False


def assemble(events: list[StreamEvent]) -> Object:
    message: Object = {"role": "assistant"}
    texts: dict[str, list[str]] = {}
    fragments: dict[int | None, list[Object]] = {}
    usage: Object = {}
    finish_reason = None
    for event in events:
        require(not event.payload.get("error"), "the stream has an error")
        usage = child(event.payload, "usage") or usage
        for choice in entries(event.payload, "choices"):
            require(not choice.get("index"), "the response has several choices")
            finish_reason = choice.get("finish_reason") or finish_reason
            delta = present(child(choice, "delta"))
            for field, value in delta.items():
                if field == "tool_calls":
                    for fragment in entries(delta, field):
                        fragments.setdefault(index(fragment, "index"), []).append(fragment)
                elif field in _TEXTS:
                    texts.setdefault(field, []).append(string(delta, field))
                elif isinstance(value, list) and isinstance(message.get(field), list):
                    message[field].extend(value)
                else:
                    message[field] = list(value) if isinstance(value, list) else value
    message |= {field: "".join(pieces) for field, pieces in texts.items()}
    message["tool_calls"] = [_joined(each) for each in fragments.values()]
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def _joined(fragments: list[Object]) -> Object:
    call: Object = {}
    for fragment in reversed(fragments):
        call |= {key: value for key, value in fragment.items() if value and key != "index"}
    kind, field = ("custom", "input") if "custom" in call else ("function", "arguments")
    parts = [child(fragment, kind) for fragment in fragments]
    name = "".join(dict.fromkeys(string(part, "name") for part in parts))
    return call | {"type": kind, kind: {"name": name, field: "".join(string(part, field) for part in parts)}}


def _only_choice(response: Object) -> Object:
    choices = entries(response, "choices")
    require(len(choices) == 1, "the response has not exactly one choice")
    return choices[0]


def turn_of(response: Object, request: Object) -> ModelTurn:
    choice = _only_choice(response)
    require(choice.get("finish_reason") in ("tool_calls", "stop"), "the model had not finished its turn")
    message = {k: v for k, v in child(choice, "message").items() if v and k not in _ONLY_FOR_READING}
    require(message.keys() <= _SENT_BACK, "the message has a field that the provider might not take back")
    calls = [{k: v for k, v in call.items() if k != "index"} for call in entries(message, "tool_calls")]
    for call in calls:
        require(call.get("id") and (child(call, "function") or child(call, "custom")), "a call is malformed")
        if function := child(call, "function"):
            arguments = as_json(string(function, "arguments"))
            plain_object(arguments.encode(errors="surrogatepass"), "a call's arguments")
    history = [{"role": "assistant", "content": None} | message | {"tool_calls": calls}]
    return ModelTurn(history, calls, child(response, "usage"))


def results(calls: list[Object], texts: Sequence[str]) -> list[Object]:
    return [
        {"role": "tool", "tool_call_id": call["id"], "content": text}
        for call, text in zip(calls, texts, strict=True)
    ]


def extended(request: Object, hidden: list[Object]) -> Object:
    return request | {"messages": [*request["messages"], *hidden]}


def spliced(response: Object, earlier: Earlier) -> Object:
    choice = _only_choice(response)
    said = any(map(child(choice, "message").get, ("content", "refusal", "tool_calls")))
    require(said and choice.get("finish_reason"), "the model gave no answer")
    usage = total(earlier.usage, child(response, "usage"))
    return response | {"usage": usage} if usage else response


def new_splice() -> Splice:
    return _Splice()


class _Splice(Splice):
    def __init__(self) -> None:
        self._has_role = self._has_text = False
        super().__init__()

    def begin(self, earlier: Earlier) -> None:
        super().begin(earlier)
        self._separator = _BETWEEN_TEXTS if self._has_text else ""

    def note(self, event: StreamEvent) -> None:
        self.id = self.id or string(event.payload, "id")
        for choice in entries(event.payload, "choices"):
            delta = child(choice, "delta")
            self.opened = True
            self._has_role |= bool(delta.get("role"))
            self._has_text |= bool(delta.get("content"))

    def rewrite(self, event: StreamEvent) -> Iterator[StreamEvent]:
        changes: Object = {"id": self.id} if self.id else {}
        if usage := child(event.payload, "usage"):
            changes["usage"] = total(self.earlier.usage, usage)
        if choices := entries(event.payload, "choices"):
            changes["choices"] = [self._continuing(choice) for choice in choices]
        yield event.changed(**changes)

    def _continuing(self, choice: Object) -> Object:
        delta = dict(child(choice, "delta"))
        if self._has_role:  # Python's SDK would join the two
            delta.pop("role", None)
        if self._separator and (text := string(delta, "content")):
            delta["content"], self._separator = self._separator + text, ""
        return choice | {"delta": delta} if "delta" in choice else choice
