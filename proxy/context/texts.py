"""What the user last wrote, and what the model wrote beside its calls, in any of the formats."""

from collections.abc import Iterable
from itertools import islice

from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.events import StreamEvent, events_in
from holdgate.proxy.wire.lookup import objects_at, parsed, text_at
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import WireFormat

_TEXT_PARTS = ("text", "input_text", "output_text")
_REMINDER = ("<system-reminder>", "</system-reminder>")
_MOST_EVENTS = 50_000


def user_message(request: Object, wire_format: WireFormat = "chat") -> str:
    """Tools' results come in the user's name too, and so do Claude Code's reminders. Neither is the user's."""
    for message in reversed(objects_at(request, "messages") or objects_at(request, "input")):
        if message.get("role") == "user" and (own := [t for t in _texts(message) if not _is_reminder(t)]):
            return "\n".join(own)
    return text_at(request, "input") or ADAPTERS[wire_format].user_message(request)


def model_text(response: bytes, streamed: bool, wire_format: WireFormat = "chat") -> str:
    """Without its thinking. Of several choices, the first."""
    events = islice(events_in(response), _MOST_EVENTS)
    if text_in := ADAPTERS[wire_format].text_in:
        return "".join(text_in(event.payload) for event in events) if streamed else text_in(parsed(response))
    return _in_stream(events) if streamed else _in_document(parsed(response))


def _is_reminder(text: str) -> bool:
    return text.lstrip().startswith(_REMINDER[0]) and text.rstrip().endswith(_REMINDER[1])


def _texts(message: Object) -> list[str]:
    parts = [
        text_at(part, "text") for part in objects_at(message, "content") if part.get("type") in _TEXT_PARTS
    ]
    return [text for text in (text_at(message, "content"), *parts) if text]


def _in_document(document: Object) -> str:
    messages = [document, *(item for item in objects_at(document, "output") if item.get("type") == "message")]
    messages += [
        c["message"] for c in objects_at(document, "choices")[:1] if isinstance(c.get("message"), dict)
    ]
    return "\n".join(text for message in messages for text in _texts(message))


def _in_stream(events: Iterable[StreamEvent]) -> str:
    pieces: list[str] = []
    whole_items: list[Object] = []
    for event in events:
        payload = event.payload
        match event.kind:
            case "content_block_start" if text_at(payload, "content_block", "type") == "text":
                pieces += ("\n", text_at(payload, "content_block", "text"))
            case "content_block_delta":
                pieces.append(text_at(payload, "delta", "text"))
            case "response.content_part.added":
                pieces.append("\n")
            case "response.output_text.delta":
                pieces.append(text_at(payload, "delta"))
            case "response.output_item.done" if isinstance(payload.get("item"), dict):
                whole_items.append(payload["item"])
            case "response.completed":
                whole_items = objects_at(payload, "response", "output") or whole_items
            case _:
                first = (choice for choice in objects_at(payload, "choices") if not choice.get("index"))
                pieces += (text_at(choice, "delta", "content") for choice in first)
    return "".join(pieces).strip("\n") or _in_document({"output": whole_items})
