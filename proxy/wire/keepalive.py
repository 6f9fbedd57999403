"""What is sent on a held live stream once its 200 has gone out."""

import re
from abc import ABC, abstractmethod

from holdgate.proxy.wire.events import StreamEvent, split_events

COMMENT = b": ping\n\n"


class Keepalives:
    """Follows one live stream to the agent. This kind only pings, for formats whose clients count any byte."""

    def __init__(self, ping: bytes, may_fill: bool) -> None:
        """With `may_fill`, an empty text block (a filler) may be opened where no block is open."""
        self._ping = ping
        self._may_fill = may_fill

    def passing(self, events: bytes) -> bytes:
        """Notes whole events on their way out, and gives them as the agent must get them. Raises Unreadable."""
        return events

    def expect(self, withheld: bytes) -> None:
        """Hears of a stream that is withheld from its very start."""

    def next(self) -> bytes:
        return self._ping


class ActiveKeepalives(Keepalives, ABC):
    """Several clients time out on comments and pings. They get an event that they count as activity and that adds
    nothing to the message: an empty delta in the text that is open. Nothing is parsed until one is needed."""

    tells_the_place: re.Pattern[bytes]

    def __init__(self, ping: bytes, may_fill: bool) -> None:
        super().__init__(ping, may_fill)
        self._latest = b""
        self._repeated = b""

    def passing(self, events: bytes) -> bytes:
        if not self.tells_the_place.search(events):
            return events
        self._latest, self._repeated = events, b""
        return self._noted(events)

    def next(self) -> bytes:
        if self._repeated:
            return self._repeated
        events = reversed(split_events(self._latest))
        latest = next((event for event in events if self.tells_the_place.search(event.raw)), None)
        opening, repeated = self._after(latest) if latest else (b"", b"")
        self._latest, self._repeated = b"", repeated or self._ping
        return opening + self._repeated

    def _noted(self, events: bytes) -> bytes:
        return events

    @abstractmethod
    def _after(self, latest: StreamEvent) -> tuple[bytes, bytes]:
        """What must come first, and what is then repeated. Either may be empty."""
