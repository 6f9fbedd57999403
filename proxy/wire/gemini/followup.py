"""Follow-ups in Gemini's generateContent. A turn goes back with its signatures where they were."""

from collections.abc import Iterator, Sequence

from holdgate.proxy.wire.dialect import Earlier, ModelTurn, Splice, entries, require
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.gemini import conversation
from holdgate.proxy.wire.gemini.keys import by_plain_keys
from holdgate.proxy.wire.gemini.reading import FUNCTION_CALL, ROOT, Candidates
from holdgate.proxy.wire.usage import total
from holdgate.proxy.wire.values import Object, child

_USAGE = "usageMetadata"
_SENT_BACK = {"text", "thought", "thoughtSignature", "functionCall"}
_BETWEEN_TEXTS = "\n\n"


def check_request(request: Object) -> None:
    contents, fields = entries(request, "contents"), by_plain_keys(request)
    require(contents and contents[-1].get("role") != "model", "the request starts the model's answer for it")
    count = by_plain_keys(fields.get("generationconfig")).get("candidatecount")
    require(count in (None, 1), "the request asks for several candidates")
    calling = by_plain_keys(by_plain_keys(fields.get("toolconfig")).get("functioncallingconfig"))
    if str(calling.get("mode")).upper() in ("ANY", "2"):
        offered = calling.get("allowedfunctionnames") or list(conversation.tool_names(request))
        require(isinstance(offered, list) and len(offered) > 1, "the request's toolConfig forces one tool")


def must_think(request: Object) -> bool:
    return False


def assemble(events: list[StreamEvent]) -> Object:
    parts: list[Object] = []
    ending: Object = {}
    usage: Object = {}
    for event in events:
        require(not event.payload.get("error"), "the stream has an error")
        usage = child(event.payload, _USAGE) or usage
        for candidate in entries(event.payload, ROOT):
            require(not candidate.get("index"), "the response has several candidates")
            ending = candidate if candidate.get("finishReason") else ending
            parts += entries(child(candidate, "content"), "parts")
    return {ROOT: [ending | {"content": {"role": "model", "parts": parts}}], _USAGE: usage}


def _only_candidate(response: Object) -> Object:
    candidates = entries(response, ROOT)
    require(len(candidates) == 1, "the response has not exactly one candidate")
    return candidates[0]


def turn_of(response: Object, request: Object) -> ModelTurn:
    candidate = _only_candidate(response)
    require(candidate.get("finishReason") in ("STOP", 1), "the model had not finished its turn")
    given = entries(child(candidate, "content"), "parts")
    require(
        all(part.keys() <= _SENT_BACK for part in given), "the response has a part that is not text or a call"
    )
    whole: dict[int, Object] = {}
    """By the identity of the part that starts it."""
    for call in Candidates([response]).calls.values():
        arguments, *others = call.arguments()
        require(
            call.kind == FUNCTION_CALL and not others and isinstance(arguments, dict | None),
            "a call is malformed",
        )
        first = call.spots[0].part
        named = {key: value for key, value in first["functionCall"].items() if key in ("id", "name")}
        whole[id(first)] = named | {"args": arguments or {}}
    parts = [
        part | {"functionCall": whole[id(part)]} if id(part) in whole else part
        for part in given
        # The provider writes empty texts, and refuses to take them back.
        if id(part) in whole
        or ("functionCall" not in part and (part.get("text") or "thoughtSignature" in part))
    ]
    return ModelTurn([{"role": "model", "parts": parts}], list(whole.values()), child(response, _USAGE))


def results(calls: list[Object], texts: Sequence[str]) -> list[Object]:
    answers = [
        {key: call[key] for key in ("id", "name") if key in call} | {"response": {"error": text}}
        for call, text in zip(calls, texts, strict=True)
    ]
    return [{"role": "user", "parts": [{"functionResponse": answer} for answer in answers]}]


def extended(request: Object, hidden: list[Object]) -> Object:
    return request | {"contents": [*request["contents"], *hidden]}


def spliced(response: Object, earlier: Earlier) -> Object:
    candidate = _only_candidate(response)
    parts = entries(child(candidate, "content"), "parts")
    said = any(
        part.keys() - {"text", "thoughtSignature"} or part.get("text")
        for part in parts
        if not part.get("thought")
    )
    require(said and candidate.get("finishReason"), "the model gave no answer")
    usage = total(earlier.usage, child(response, _USAGE))
    return response | {_USAGE: usage} if usage else response


def new_splice() -> Splice:
    return _Splice()


class _Splice(Splice):
    def __init__(self) -> None:
        self._has_text = False
        super().__init__()

    def begin(self, earlier: Earlier) -> None:
        super().begin(earlier)
        self._separator = _BETWEEN_TEXTS if self._has_text else ""

    def note(self, event: StreamEvent) -> None:
        self._has_text |= bool(conversation.text_in(event.payload))

    def rewrite(self, event: StreamEvent) -> Iterator[StreamEvent]:
        for candidate in entries(event.payload, ROOT) if self._separator else ():
            for part in entries(child(candidate, "content"), "parts"):
                if self._separator and not part.get("thought") and part.get("text"):
                    part["text"], self._separator = f"{self._separator}{part['text']}", ""
        usage = child(event.payload, _USAGE)
        yield event.changed(**{_USAGE: total(self.earlier.usage, usage)} if usage else {})
