"""A stream as a list of events that can be edited. Events that are left alone keep their bytes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from holdgate.proxy.wire import frames, values
from holdgate.proxy.wire.sse import fields
from holdgate.proxy.wire.values import Object

_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r){2}")


class StreamEvent(NamedTuple):
    raw: bytes
    """With its blank line, if it has one."""
    name: str
    payload: Object
    """Empty for a comment, `[DONE]`, and any data but an object that every parser reads alike."""

    @classmethod
    def of(cls, name: str, payload: Object) -> "StreamEvent":
        head = f"event: {name}\n" if name else ""
        return cls(f"{head}data: {values.dump(payload)}\n\n".encode(), name, payload)

    @property
    def kind(self) -> str:
        kind = self.payload.get("type")
        return kind if isinstance(kind, str) else self.name

    def changed(self, **new: object) -> "StreamEvent":
        return self.of(self.name, self.payload | new)

    def is_understood(self) -> bool:
        """It has a payload, or no data that a client acts on."""
        return bool(self.payload) or b"{" not in fields(self.raw.replace(b"\r", b"\n"))[1]

    def is_plainly_framed(self) -> bool:
        """Anything else would pass through a rewriter unchanged, with whatever it says of a call."""
        return self.is_understood() and all(
            line.startswith(_FIELDS) for line in self.raw.splitlines() if line
        )


class FrameEvent(StreamEvent):
    """One of Amazon's frames. An exception is named `error`."""

    @classmethod
    def of(cls, name: str, payload: Object) -> "FrameEvent":
        return cls(frames.frame(name, values.dump(payload).encode()), name, payload)

    @property
    def kind(self) -> str:
        return self.name

    def is_understood(self) -> bool:
        return bool(self.payload) or next(frames.frames_in(self.raw)).payload.strip() in (b"", b"{}")

    def is_plainly_framed(self) -> bool:
        return self.is_understood()


def parse_event(raw: bytes) -> StreamEvent:
    name, data = fields(raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    return StreamEvent(raw, name, _plain_object(data))


def events_in(stream: bytes) -> Iterator[StreamEvent]:
    """Raises Unreadable at a damaged frame."""
    if frames.is_framed(stream):
        for frame in frames.frames_in(stream):
            yield FrameEvent(
                frame.raw, "error" if frame.is_error else frame.name, _plain_object(frame.payload)
            )
        return
    start = 0
    for blank in _BLANK_LINE.finditer(stream):
        yield parse_event(stream[start : blank.end()])
        start = blank.end()
    if start < len(stream):
        yield parse_event(stream[start:])


def split_events(stream: bytes) -> list[StreamEvent]:
    return list(events_in(stream))


def _plain_object(data: bytes) -> Object:
    try:
        payload = values.parse_plain(data)
    except ValueError:
        return {}
    return payload if isinstance(payload, dict) else {}


def join_events(events: list[StreamEvent]) -> bytes:
    return b"".join([event.raw for event in events])
