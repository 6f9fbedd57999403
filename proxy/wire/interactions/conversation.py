"""What an Interactions request has done so far, and the words of the user and the model."""

from holdgate.proxy.wire.interactions.reading import ROOT
from holdgate.proxy.wire.lookup import objects_at, one_or_more, text_at
from holdgate.proxy.wire.values import Object


def history(request: Object) -> Object:
    """Its `input` has steps, or turns with a role whose content has them."""
    given = one_or_more(request, "input")
    return {
        ROOT: [
            step for entry in given for step in ([entry] if "type" in entry else objects_at(entry, "content"))
        ]
    }


def user_message(request: Object) -> str:
    given = one_or_more(request, "input")
    for entry in reversed(given):
        if (entry.get("type") == "user_input" or entry.get("role") == "user") and (text := _text_of(entry)):
            return text
    return text_at(request, "input") or _text_of({"content": given})


def text_in(payload: Object) -> str:
    if text_at(payload, "delta", "type") == "text":
        return text_at(payload, "delta", "text")
    steps = [step for step in objects_at(payload, ROOT) if step.get("type") == "model_output"]
    return "\n".join(filter(None, map(_text_of, [*steps, {"content": payload.get("outputs")}])))


def _text_of(holder: Object) -> str:
    parts = (part for part in objects_at(holder, "content") if part.get("type") == "text")
    return text_at(holder, "content") or "\n".join(text_at(part, "text") for part in parts)
