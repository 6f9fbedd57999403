"""What a Gemini request declares and has done so far, and the words of the user and the model."""

from collections.abc import Iterator

from holdgate.proxy.wire.gemini.keys import plain
from holdgate.proxy.wire.gemini.reading import CALL_KINDS, FUNCTION_CALL, ROOT
from holdgate.proxy.wire.lookup import objects_at, one_or_more, text_at
from holdgate.proxy.wire.values import Object


def tool_names(request: Object) -> Iterator[str]:
    for tool in one_or_more(request, "tools"):
        for field in ("functionDeclarations", "function_declarations"):
            yield from (text_at(declaration, "name") for declaration in one_or_more(tool, field))


def history(request: Object) -> Object:
    """Each call is a candidate of its own, so that one which a client kept in fragments joins no other."""
    parts = (part for content in one_or_more(request, "contents") for part in one_or_more(content, "parts"))
    calls = [
        {key: value}
        for part in parts
        for key, value in part.items()
        if plain(key) in CALL_KINDS and (plain(key) != FUNCTION_CALL or text_at(value, "name"))
    ]
    return {ROOT: [{"content": {"parts": [call]}} for call in calls]}


def user_message(request: Object) -> str:
    for content in reversed(one_or_more(request, "contents")):
        if content.get("role") != "model" and (texts := _texts(content)):
            return "\n".join(texts)
    return ""


def text_in(payload: Object) -> str:
    first = [candidate for candidate in objects_at(payload, ROOT)[:1] if not candidate.get("index")]
    return "".join(
        text
        for candidate in first
        for content in one_or_more(candidate, "content")
        for text in _texts(content)
    )


def _texts(content: Object) -> list[str]:
    return [
        text
        for part in one_or_more(content, "parts")
        if not part.get("thought") and (text := text_at(part, "text"))
    ]
