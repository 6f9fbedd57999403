"""What a follow-up needs of each wire format. No I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from holdgate.proxy.wire import values
from holdgate.proxy.wire.events import StreamEvent, join_events, split_events
from holdgate.proxy.wire.values import Object


class CannotFollowError(Exception):
    """The provider might not accept what would come of it, so the agent gets the refusal. It quotes no body."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise CannotFollowError(otherwise)


class ModelTurn(NamedTuple):
    """A whole response, as the provider wants it back."""

    history: list[Object]
    calls: list[Object]
    usage: Object
    thinking: Sequence[Object] = ()
    """The blocks at its start that are bound to the request alone."""


class Earlier(NamedTuple):
    """What the refused responses leave to the one that the agent gets."""

    usage: Object
    thinking: Sequence[Object] = ()


class Splice(ABC):
    """Makes one stream of all the responses that go to one connection."""

    def __init__(self) -> None:
        self.opened = False
        """The agent has the start of a message."""
        self.unfinished = 0
        """How many blocks or items the agent has the start of, and not the end."""
        self.id = ""
        """Of the message, in a format whose later events repeat it."""
        self.begin(Earlier({}))

    def begin(self, earlier: Earlier) -> None:
        """The next events are of another response."""
        self.earlier = earlier

    def observe(self, stream: bytes) -> bytes:
        """For events that go to the agent as they are."""
        for event in split_events(stream):
            self.note(event)
        return stream

    def __call__(self, stream: bytes) -> bytes:
        spliced = []
        for event in plain_events(stream):
            for each in self.rewrite(event) if event.payload else (event,):
                self.note(each)
                spliced.append(each)
        return join_events(spliced)

    @abstractmethod
    def note(self, event: StreamEvent) -> None:
        """The agent has been sent this."""

    @abstractmethod
    def rewrite(self, event: StreamEvent) -> Iterable[StreamEvent]: ...


class Dialect(Protocol):
    def check_request(self, request: Object, /) -> None:
        """Raises CannotFollowError for a request that cannot be continued."""

    def must_think(self, request: Object, /) -> bool:
        """Whether the provider wants each turn to start with thinking."""

    def assemble(self, events: list[StreamEvent], /) -> Object:
        """The body that a whole stream stands for."""

    def turn_of(self, response: Object, request: Object, /) -> ModelTurn: ...

    def results(self, calls: list[Object], texts: Sequence[str], /) -> list[Object]:
        """The history that answers those calls."""

    def extended(self, request: Object, hidden: list[Object], /) -> Object: ...

    def spliced(self, response: Object, earlier: Earlier, /) -> Object:
        """Raises CannotFollowError unless the response is a finished answer."""

    def new_splice(self) -> Splice: ...


def plain_events(stream: bytes) -> list[StreamEvent]:
    """Each is an object that every parser reads alike, or has no data that a client acts on."""
    events = split_events(stream)
    for event in events:
        if not event.payload:
            require(event.is_understood(), "the stream has an event that clients could read in several ways")
    return events


def plain_object(body: bytes, what: str) -> Object:
    try:
        parsed = values.parse_plain(body)
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise CannotFollowError(f"{what} is not a JSON object that every parser reads alike")
    return parsed


def entries(holder: Object, field: str) -> list[Object]:
    found: Any = holder.get(field) or []
    require(
        isinstance(found, list) and all(isinstance(each, dict) for each in found),
        f"`{field}` is not a list of objects",
    )
    return list(found)


def present(holder: Object) -> Object:
    return {key: value for key, value in holder.items() if value is not None}


def check_tool_choice(request: Object, choice: object) -> None:
    """A model that can only make the refused call again is pushed to reword it until policy lets it by."""
    free = choice in (None, "auto", "none")
    among_several = choice in ("any", "required") and len(entries(request, "tools")) > 1
    require(free or among_several, "the request's tool_choice forces one tool")
