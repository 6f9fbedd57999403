"""Server-sent events: the ones that can bear on a call, and the subsets that clients might see."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice
from typing import Any

import jiter

from holdgate.proxy.wire import runs, values
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.memory import draw_for_parsing
from holdgate.proxy.wire.values import Object

MAX_EVENTS = 500_000
MAX_DOUBTS = 3
_OPENINGS = 1000

Event = tuple[str, Object]
"""The `event:` name and the payload."""

Doubt = Callable[[str, Object], str]
"""Gives the reason why some clients of a format skip an event, or nothing."""

JSON_STRING = rb'"(?:[^"\\]++|\\.)*+"'

_BOM = b"\xef\xbb\xbf"
_FIRST_FIELD = re.compile(rb"^(?:data|event):", re.MULTILINE)
_BLOCK = re.compile(rb"^(?:data|event):.*+(?:\n.++)*+", re.MULTILINE)
_NOT_A_COMMENT = re.compile(rb"^[^:\n]", re.MULTILINE)
_HEARTBEAT = re.compile(rb"\[?(?:keep[-_ ]?alive|heartbeat|ping|pong)\]?", re.IGNORECASE)
_FIRST_KEY_WINS = "a repeated key"

# Any event that opens, feeds or ends a call or a content block, in any of the formats, has a key or a
# type with one of these in it, unless that is spelled with an escape. The rest are never parsed.
# Keys in another case, where a long s (U+017F) counts as an s, are parsed so that they can be refused.
# There are several patterns because each is fast only with a literal start.
_CALL_SIGNS = (
    re.compile(rb'_(?i:call|tool(?:s"|\xc5|\\u017f)|use"|j(?:son"|\xc5|\\u017f)|start|stop|item\.)'),
    re.compile(rb'"output"'),
    re.compile(rb"\\u00[2-7]"),
)
_NOT_AN_OBJECT = re.compile(rb"\n(?<=[^}\n]\n)\n")


class Stream:
    """Parses `body` at once. `found` says whether it is an event stream at all."""

    def __init__(
        self,
        body: bytes,
        doubt: Doubt,
        signs: Sequence[re.Pattern[bytes]] = (),
        ends: Callable[[Object], bool] | None = None,
    ) -> None:
        """`signs` mark further events to parse. `ends` knows the event at which some clients stop."""
        self._doubt = doubt
        self._signs = (*_CALL_SIGNS, *signs)
        self._ends = ends
        self.events: list[Event] = []
        self._first_wins: dict[int, Event] = {}
        self._skipped: dict[str, set[int]] = {}
        self._ended_at: dict[str, int] = {}
        self.cut_event: Event | None = None
        """What a forgiving parser makes of a last event that broke off."""

        text = body.removeprefix(_BOM)
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._text = text
        first = _FIRST_FIELD.search(text)
        self.found = bool(first) or (text.startswith(b":") and not _NOT_A_COMMENT.search(text))
        self.preamble = text[: first.start()].strip() if first else b""
        """What comes before the first event. A client that wants JSON may read that and stop."""
        if first:
            self._read(runs.fuse(text), body.startswith(_BOM))

    def openings(self) -> Iterator[Event]:
        """Events by which to know the format: those that were parsed, and then the first few of all."""
        yield from self.events[:_OPENINGS]
        for block in islice(_BLOCK.finditer(self._text), _OPENINGS):
            name, data = fields(block[0])
            try:
                payload = values.parse_views(data)[0]
            except ValueError:
                payload = None
            yield name, payload if isinstance(payload, dict) else {}
        if self.cut_event:
            yield self.cut_event

    def variants(self) -> Iterator[list[Event]]:
        """Each sequence, other than `events` itself, that a client might act on."""
        skipped = dict(self._skipped)
        for ending, count in self._ended_at.items():
            if count < len(self.events):
                skipped[ending] = set(range(count, len(self.events)))
        doubts = [*skipped, _FIRST_KEY_WINS] if self._first_wins else [*skipped]
        if len(doubts) > MAX_DOUBTS:
            raise Unreadable(f"clients could read the stream in too many ways: {', '.join(doubts)}")
        for size in range(1, len(doubts) + 1):
            for chosen in combinations(doubts, size):
                missed = set().union(*(skipped.get(doubt, ()) for doubt in chosen))
                other = self._first_wins if _FIRST_KEY_WINS in chosen else {}
                yield [other.get(at, event) for at, event in enumerate(self.events) if at not in missed]

    def _read(self, text: bytes, has_bom: bool) -> None:
        events = self.events
        for start, end in _spans(text, self._signs):
            name, data = fields(text[start:end])
            unfinished = end == len(text)
            try:
                views: tuple[Any, ...] = (values.parse_plain(data),)
            except ValueError:
                views = self._read_unusual(name, data, unfinished)
            if not views or not isinstance(payload := views[0], dict):
                continue
            values.check_keys(payload)
            if len(views) > 1:
                self._first_wins[len(events)] = (name, views[1])
                self._skip(self._doubt(name, views[1]))
            if doubt := self._doubt(name, payload):
                self._skip(doubt)
            if has_bom and start == 0:
                self._skip("a byte order mark")
            if unfinished:
                self._skip("no blank line at the end")
            events.append((name, payload))
            if name == "message_stop" or payload.get("type") == "message_stop":
                self._ended_at.setdefault("events after message_stop", len(events))
            elif self._ends and self._ends(payload):
                self._ended_at.setdefault("events after the end", len(events))

    def _skip(self, doubt: str) -> None:
        if doubt:
            self._skipped.setdefault(doubt, set()).add(len(self.events))

    def _read_unusual(self, name: str, data: bytes, unfinished: bool) -> tuple[Any, ...]:
        if data.strip() == b"[DONE]":
            self._ended_at.setdefault("events after [DONE]", len(self.events))
            return ()
        if b"{" not in data and (name == "error" or _is_heartbeat(name, data.strip())):
            return ()
        try:
            return values.parse_unusual(data)
        except ValueError:
            if not unfinished:
                raise Unreadable("the stream has an event whose data is not JSON") from None
        self.cut_event = (name, _parse_cut(data, self._signs))
        return ()


def _is_heartbeat(name: str, data: bytes) -> bool:
    """Vertex's partner models wrap their comments as data: `data: : keepalive`."""
    return not data or data.startswith(b":") or any(map(_HEARTBEAT.fullmatch, (name.encode(), data)))


def _parse_cut(data: bytes, signs: Sequence[re.Pattern[bytes]]) -> Object:
    try:
        values.parse_plain(data)
    except ValueError as error:
        # Partial mode would also ignore whatever follows a whole value, so the data must have just run out.
        if str(error).startswith("EOF"):
            draw_for_parsing(data)
            with suppress(ValueError):
                payload = jiter.from_json(data, partial_mode="trailing-strings", catch_duplicate_keys=True)
                return payload if isinstance(payload, dict) else {}
    if any(sign.search(data) for sign in signs):
        raise Unreadable("the stream's last event is not JSON and could hold a tool call")
    return {}


def _spans(text: bytes, signs: Sequence[re.Pattern[bytes]]) -> list[tuple[int, int]]:
    """Where the events worth parsing start and end, in order."""
    ends: dict[int, int] = {}
    for sign in (*signs, _NOT_AN_OBJECT):
        end = 0
        while match := sign.search(text, end):
            at = match.start()
            before = text.rfind(b"\n\n", 0, at)
            end = text.find(b"\n\n", at)
            end = ends[before + 2 if before >= 0 else 0] = end if end >= 0 else len(text)
            end += 1
            if len(ends) > MAX_EVENTS:
                raise Unreadable(f"the stream has more than {MAX_EVENTS} events to inspect")
    return sorted(ends.items())


def fields(block: bytes) -> tuple[str, bytes]:
    name = b""
    data = []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            name = value.removeprefix(b" ")
    return name.decode(errors="replace"), b"\n".join(data)
