"""What is left of a stream for a client that has its start from an earlier connection, in a `continuable` format."""

from itertools import accumulate
from typing import Any

from holdgate.proxy.wire.events import StreamEvent, join_events, split_events
from holdgate.proxy.wire.live import safe_prefix
from holdgate.schemas.calls import WireFormat

_INDEX = {"anthropic": "index", "responses": "output_index"}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Remainder:
    """Rewrites whole events, in order, into a stream of its own that lacks what the client has.

    A block or item that the client has whole is left out, and the later ones are renumbered.
    """

    def __init__(self, wire_format: WireFormat, whole: set[int], partial: int, characters: int) -> None:
        """The client has the places in `whole`, and that many characters of the one at `partial`."""
        self._wire_format = wire_format
        self._whole = whole
        self._partial = partial
        self._characters = self._unskipped = characters

    @classmethod
    def of(cls, wire_format: WireFormat, body: bytes, had: str, follows: bool = False) -> "Remainder | None":
        """None where the client's text is not this stream's. If this `follows` another, it may be that one's."""
        forwarded = split_events(body[: safe_prefix(wire_format, body)])
        texts = {place: "" for event in forwarded if (place := _place_of(wire_format, event)) is not None}
        for event in split_events(body):
            if (place := _place_of(wire_format, event)) is not None and place in texts:
                texts[place] += _text_of(wire_format, event)
        starts = list(accumulate(texts.values()))[::-1]
        if starts and starts[0].startswith(had):
            left = len(had)
        elif matches := [start for start in starts if start and _ends_with(had, start, follows)]:
            left = len(matches[0])
        elif follows:
            left = 0
        else:
            return None
        whole: set[int] = set()
        for place, text in texts.items():
            if len(text) > left or (wire_format == "chat" and left):
                return cls(wire_format, whole, place, left)
            whole.add(place)
            left -= len(text)
        return cls(wire_format, whole if wire_format != "chat" else set(), -1, 0)

    def __call__(self, events: bytes) -> bytes:
        return join_events([kept for event in split_events(events) if (kept := self._rewritten(event))])

    def _rewritten(self, event: StreamEvent) -> StreamEvent | None:
        if event.kind in _ENDINGS:
            return self._with_output_left(event)
        if event.kind == "message_start":
            return _with_new_id(event)
        place = _place_of(self._wire_format, event)
        if place is None:
            return event
        if place in self._whole:
            return None
        if place == self._partial and self._characters:
            event = self._shortened(event)
        shift = sum(each < place for each in self._whole)
        return event.changed(**{_INDEX[self._wire_format]: place - shift}) if shift else event

    def _shortened(self, event: StreamEvent) -> StreamEvent:
        payload, text = event.payload, _text_of(self._wire_format, event)
        if text and self._unskipped:
            rest, self._unskipped = text[self._unskipped :], max(self._unskipped - len(text), 0)
            if self._wire_format == "responses":
                return event.changed(delta=rest)
            if self._wire_format == "anthropic":
                return event.changed(delta=payload["delta"] | {"text": rest})
            (choice,) = payload["choices"]
            return event.changed(choices=[choice | {"delta": choice["delta"] | {"content": rest}}])
        if event.kind == "response.output_text.done":
            return StreamEvent.of(event.name, self._cut(payload))
        if event.kind == "response.content_part.done":
            return event.changed(part=self._cut(payload.get("part")))
        if event.kind == "response.output_item.done":
            return event.changed(item=self._cut_item(payload.get("item")))
        return event

    def _with_output_left(self, event: StreamEvent) -> StreamEvent:
        response = event.payload.get("response")
        if not (isinstance(response, dict) and isinstance(response.get("output"), list)):
            return event
        output = [
            self._cut_item(item) if place == self._partial else item
            for place, item in enumerate(response["output"])
            # An ending may list other items than the stream did. No call is ever left out.
            if not (
                place in self._whole
                and isinstance(item, dict)
                and item.get("type") in ("message", "reasoning")
            )
        ]
        return event.changed(response=response | {"output": output})

    def _cut_item(self, item: object) -> object:
        if isinstance(item, dict) and item.get("type") == "message" and isinstance(item.get("content"), list):
            return item | {"content": [*map(self._cut, item["content"][:1]), *item["content"][1:]]}
        return item

    def _cut(self, part: Any) -> Any:
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            return part | {"text": part["text"][self._characters :]}
        return part


def _with_new_id(start: StreamEvent) -> StreamEvent:
    """Under the same id, Claude Code sends the cut message's thinking back alone, which the provider refuses."""
    match start.payload:
        case {"message": {"id": str(id)} as message}:
            return start.changed(message=message | {"id": f"{id}_rest"})
    return start


def _place_of(wire_format: WireFormat, event: StreamEvent) -> int | None:
    if wire_format == "chat":
        return 0 if event.payload else None
    place = event.payload.get(_INDEX[wire_format])
    return place if type(place) is int else None


def _text_of(wire_format: WireFormat, event: StreamEvent) -> str:
    text: object = None
    match wire_format, event.payload:
        case "anthropic", {"delta": {"type": "text_delta", "text": text}}:
            pass
        case "responses", {"type": "response.output_text.delta", "delta": text}:
            pass
        case "chat", {"choices": [{"delta": {"content": text}}]}:
            pass
    return text if isinstance(text, str) else ""


def _ends_with(had: str, text: str, follows: bool) -> bool:
    """A client may trim its text, or join blocks with white space."""
    had, text = "".join(had.split()), "".join(text.split())
    return had.endswith(text) if follows else had == text
