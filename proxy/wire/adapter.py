"""The one interface behind which each wire format stands. `tests/proxy/wire/test_contract.py` holds all to it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from holdgate.proxy.wire.collector import Collector
from holdgate.proxy.wire.dialect import Dialect
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.harmless import STOPS, Passage
from holdgate.proxy.wire.keepalive import COMMENT, Keepalives
from holdgate.proxy.wire.plan import Plan
from holdgate.proxy.wire.sse import Doubt, Event
from holdgate.proxy.wire.values import Object
from holdgate.schemas.problems import Problem


class Rewriting(NamedTuple):
    """Redaction and `tell-model`. What comes of either is read again, and refused unless it is as intended."""

    redact_document: Callable[[Any, Plan], None]
    """Changes the body in place. The plan may have other formats' calls too."""
    redact_stream: Callable[[list[StreamEvent], Plan], list[StreamEvent]]
    dialect: Dialect


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Adapter:
    """Any of its functions may raise Unreadable. A *payload* is a whole JSON body, or one event's."""

    # Reading a response
    recognises: Callable[[Object], bool]
    """Whether a payload is an answer in this format, or a part of one."""
    read_document: Callable[[Object, Collector], None]
    read_stream: Callable[[list[Event], Collector], None]
    doubt: Doubt = lambda name, payload: ""
    ends: Callable[[Object], bool] = lambda payload: False
    """Whether some clients stop reading at this event."""
    signs: tuple[re.Pattern[bytes], ...] = ()
    """Of the events that it must see, beyond those that `sse` always parses."""
    hints: tuple[bytes, ...] = ()
    """On another format's route, it reads only a stream that has one of these. With none, it reads every stream."""
    as_sse: Callable[[bytes], bytes] = bytes
    """Puts a stream in the framing that `sse` reads. Any other body stays as it is."""
    lists_are_streams: bool = False
    """A JSON array is the events of one response."""
    documents_in: Callable[[bytes], Iterable[Any]] | None = None
    """For a body that is no response, but may hold some."""
    text_in: Callable[[Object], str] | None = None
    """What the model wrote in a payload, where it is not in Messages', Chat's or Responses' places."""

    # A stream on its way to the agent
    binary: bool = False
    """It comes in Amazon's frames."""
    passage: Callable[[str, Object], Passage] = lambda name, payload: STOPS
    """From an event's name and payload."""
    closes_text: Callable[[StreamEvent], bool] = lambda event: False
    ping: bytes = COMMENT
    keepalives: Callable[[bytes, bool], Keepalives] = Keepalives
    error_event: Callable[[Problem, bytes], bytes]
    """The provider's own kind, for the client with that `User-Agent`."""
    continuable: bool = False
    """Its clients continue a cut stream from the text that they had."""
    rewriting: Rewriting | None = None
    """Without it, a response that policy redacts is refused whole, and the model is told of no refusal."""

    # Reading a request, where it differs from those of Messages, Chat and Responses
    tool_names: Callable[[Object], Iterable[str]] = lambda request: ()
    history: Callable[[Object], Object | None] = lambda request: None
    """The request's earlier calls, as a body that `read_document` takes."""
    user_message: Callable[[Object], str] = lambda request: ""
    previous_field: str = ""
    """Names the stored response that a request builds on."""
    cache_fields: tuple[str, ...] = ()
    """Name history that only the provider has."""
