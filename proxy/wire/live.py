"""How much of a stream may go to the agent before any verdict: a prefix of whole, harmless events."""

import re

import jiter

from holdgate.proxy.wire import frames
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.events import StreamEvent, events_in, join_events
from holdgate.proxy.wire.harmless import FLOWS, FOLLOWS, STOPS, Passage
from holdgate.proxy.wire.limits import Unreadable
from holdgate.schemas.calls import WireFormat

MAX_EVENT_BYTES = 512 * 1024
"""A larger event is not parsed on the event loop, and so starts the withholding."""

_END = re.compile(rb"\n\r?\n")
# Only framing that every client reads alike: one line of data and at most one name. Or else a plain comment.
_EVENT = re.compile(
    rb"(?:\r?\n)?(?:%(name)s?data: ?(\{.*+)\n(?(1)|%(name)s?)|(?::[ !#-z]*+\r?\n)*+)\r?\n"
    % {b"name": rb"(?:event: ?([\w.]++)\r?\n)"}
)


class LiveScanner:
    """What it lets through does not depend on where the chunks were cut."""

    __slots__ = ("_binary", "_passage", "_searched", "_unsent", "_waiting", "stopped")

    def __init__(self, wire_format: WireFormat) -> None:
        self.stopped = False
        self._binary = ADAPTERS[wire_format].binary
        self._passage = ADAPTERS[wire_format].passage
        self._unsent = bytearray()
        self._waiting = 0
        """How many of the unsent bytes are whole, harmless events."""
        self._searched = 0
        """No event ends between those and this offset."""

    def feed(self, chunk: bytes) -> bytes:
        """The events that may go out now."""
        if self.stopped:
            return b""
        if (
            not (self._unsent or self._binary)
            and (event := _EVENT.fullmatch(chunk))
            and self._judge(event) is FLOWS
        ):
            return chunk  # nearly every chunk of a slow stream
        unsent = self._unsent
        unsent += chunk
        flowing, start = 0, self._waiting
        while end := self._end_of_event(start):
            passage = self._judge_whole(bytes(unsent[start:end]))
            if passage is STOPS:
                self.stopped = True
                break
            if passage is FLOWS or (passage is FOLLOWS and flowing == start):
                flowing = end
            start = end
        events = bytes(unsent[:flowing])
        self.stopped |= len(unsent) - start > MAX_EVENT_BYTES
        del unsent[: None if self.stopped else flowing]
        self._waiting, self._searched = start - flowing, len(unsent) - 2
        return events

    def _end_of_event(self, start: int) -> int:
        """Zero where it has not all arrived."""
        if self._binary:
            end = frames.end_of_frame(self._unsent, start)
            return end if end <= len(self._unsent) else 0
        blank = _END.search(self._unsent, max(start, self._searched))
        return blank.end() if blank else 0

    def _judge_whole(self, raw: bytes) -> Passage:
        if not self._binary:
            event = _EVENT.fullmatch(raw)
            return self._judge(event) if event else STOPS
        if len(raw) > MAX_EVENT_BYTES or not frames.is_framed(raw):
            return STOPS
        try:
            (framed,) = events_in(raw)
            return self._passage(framed.name, framed.payload)
        except Unreadable:
            return STOPS

    def _judge(self, event: re.Match[bytes]) -> Passage:
        name, data, name_after = event.groups()
        if event.end() > MAX_EVENT_BYTES:
            return STOPS
        if data is None:
            return FOLLOWS
        if 0 <= data.find(b"\r") < len(data) - 1:  # white space to JSON, but the end of a line to a client
            return STOPS
        try:
            payload = jiter.from_json(data, catch_duplicate_keys=True, cache_mode="keys")
            return self._passage((name or name_after or b"").decode(), payload)
        except (ValueError, Unreadable):
            return STOPS


def safe_prefix(wire_format: WireFormat, body: bytes) -> int:
    """How many bytes of this stream go out in live mode before its verdict."""
    return len(LiveScanner(wire_format).feed(body))


def closing_events(wire_format: WireFormat, rest: bytes) -> bytes:
    """From what follows the safe prefix, the harmless events that close the block or item left open."""
    scanner = LiveScanner(wire_format)
    closing: list[StreamEvent] = []
    for event in events_in(rest):
        scanner.feed(event.raw)
        if scanner.stopped:
            break
        if ADAPTERS[wire_format].closes_text(event):
            closing.append(event)
        elif event.payload and event.kind not in ("ping", "keepalive"):
            break
    return join_events(closing)
