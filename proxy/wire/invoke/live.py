"""What of an InvokeModel stream may flow."""

from holdgate.proxy.wire import anthropic, converse, values
from holdgate.proxy.wire.harmless import FLOWS, STOPS, Passage, keys_of
from holdgate.proxy.wire.invoke.reading import TEXT_FIELDS, unwrapped
from holdgate.proxy.wire.values import Object

_CHUNK = keys_of("bytes p")
_OF_TEXT = {*TEXT_FIELDS, *keys_of("index event_type prompt_token_count generation_token_count")} | keys_of(
    "totalOutputTextTokenCount inputTextTokenCount"
)


def passage(name: str, payload: Object) -> Passage:
    try:
        event = (
            values.parse_plain(unwrapped(payload)) if name == "chunk" and payload.keys() <= _CHUNK else None
        )
    except ValueError:
        return STOPS
    if not (event and isinstance(event, dict)):
        return STOPS
    if isinstance(kind := event.get("type"), str):
        return anthropic.ADAPTER.passage(kind, event)
    (first, inner), *others = event.items()
    if isinstance(inner, dict) and not others:
        return converse.ADAPTER.passage(first, inner)
    # The others say that they have ended in a field of their last text.
    said = {key: value for key, value in event.items() if value not in (None, False)}
    is_text = said.keys() <= _OF_TEXT and not said.keys().isdisjoint(TEXT_FIELDS)
    return FLOWS if is_text and all(isinstance(value, str | int) for value in said.values()) else STOPS
