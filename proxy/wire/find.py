"""From a whole response body to its calls."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import jiter

from holdgate.proxy.wire import frames, values
from holdgate.proxy.wire.adapter import Adapter
from holdgate.proxy.wire.adapters import READERS
from holdgate.proxy.wire.collector import Collector
from holdgate.proxy.wire.errors import is_error
from holdgate.proxy.wire.limits import DEFAULT_LIMITS, Unreadable, WireLimits
from holdgate.proxy.wire.sse import Event, Stream
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import Call, Reading, WireFormat, as_json


class FoundCalls(NamedTuple):
    calls: list[Call]
    streamed: bool


_UNRECOGNISED = "the response is neither an answer nor an error in any format that Holdgate reads"


def find_calls(
    body: bytes, wire_format: WireFormat, limits: WireLimits = DEFAULT_LIMITS, *, error_status: bool = False
) -> FoundCalls:
    """Every call that some client could get from `body`, which is JSON or an event stream.

    With `error_status` (the provider answered 4xx or 5xx) it may also be neither, or in no known format.
    """
    found = Collector(limits)
    streamed = read_body(body, wire_format, found, error_status)
    return FoundCalls(found.calls(), streamed)


def read_body(body: bytes, wire_format: WireFormat, found: Collector, error_status: bool = False) -> bool:
    """Returns whether it is a stream."""
    readers = READERS[wire_format]
    if documents_in := readers[0].documents_in:
        for number, views in enumerate(documents_in(body)):
            found.prefix = (number,)
            _read_documents(views, readers, found)
        return False
    try:
        document = values.parse_plain(body)
    except ValueError:
        return _read_other(body, readers, found, error_status)
    # No line of UTF-8 JSON can start with `data:`, so this cannot be a stream as well.
    if not (_read_documents((document,), readers, found) or error_status):
        raise Unreadable(_UNRECOGNISED)
    return False


def _read_documents(views: Iterable[Any], readers: Sequence[Adapter], found: Collector) -> bool:
    """Returns whether each is recognised, as an answer or as an error."""
    all_known = True
    for view in views:
        is_list = isinstance(view, list)
        documents = [
            values.check_keys(each) for each in (view if is_list else (view,)) if isinstance(each, dict)
        ]
        all_known &= bool(documents)
        for document in documents:
            known = False
            for reader in readers:
                recognised = reader.recognises(document)
                known |= recognised
                if (recognised or reader is readers[0]) and not (is_list and reader.lists_are_streams):
                    reader.read_document(document, found)
            all_known &= known or is_error(document)
        if is_list:
            events = [("", document) for document in documents]
            _read_events(events, [reader for reader in readers if reader.lists_are_streams], found)
    return all_known


def _read_other(body: bytes, readers: Sequence[Adapter], found: Collector, error_status: bool) -> bool:
    """Read a stream, unusual JSON, or a body that is both. Returns whether there is a stream."""
    own, text = readers[0], body
    if not own.binary and frames.is_framed(body):
        raise Unreadable("the response is in Bedrock's binary frames, and the route is not Bedrock's")
    hinted = [
        each for each in readers if each is own or not each.hints or any(map(body.__contains__, each.hints))
    ]
    views = () if body.startswith((b"data:", b"event:")) else _views(body)
    for reader in () if views else hinted:
        text = reader.as_sse(text) if reader is own or not reader.binary else text
    stream = Stream(text, own.doubt, [sign for reader in hinted for sign in reader.signs], own.ends)
    if not views and stream.preamble.startswith((b"{", b"[")):
        views = _views(stream.preamble)
        if not views:
            raise Unreadable("the response is broken JSON followed by an event stream")
    if not (views or stream.found or error_status):
        raise Unreadable("the response is neither JSON nor an event stream")
    known = _read_documents(views, readers, found)
    _read_events(stream.events, hinted, found)
    if found.saw_unnamed:
        raise Unreadable("the stream has arguments for a tool call that it never names")
    for events in stream.variants():
        _read_events(events, hinted, found)
    if stream.cut_event:
        cut = Collector(DEFAULT_LIMITS)
        _read_events([stream.cut_event], hinted, cut)
        if cut.drafts or cut.saw_unnamed:
            raise Unreadable("the stream breaks off in the middle of a tool call")
    if not (error_status or (known and (views or found.drafts or _is_recognised(stream, hinted)))):
        raise Unreadable(_UNRECOGNISED)
    return stream.found


def _is_recognised(stream: Stream, readers: Sequence[Adapter]) -> bool:
    for name, given in stream.openings():
        payload: Object = {"type": name} | given
        if is_error(payload) or any(reader.recognises(payload) for reader in readers):
            return True
    return False


def _read_events(events: list[Event], readers: Iterable[Adapter], found: Collector) -> None:
    for reader in readers:
        reader.read_stream(events, found)


def _views(data: bytes) -> tuple[Any, ...]:
    try:
        return values.parse_unusual(data)
    except ValueError:
        return ()


def describe(calls: Iterable[Call]) -> list[dict[str, Any]]:
    """The calls as plain values that any JSON writer takes. Fractions become floats, for display only."""
    described = []
    for call in calls:
        entry = {**_describe_reading(call.readings[0]), "executed_by": call.executed_by}
        if call.namespace:
            entry["namespace"] = call.namespace
        if len(call.readings) > 1:
            entry["readings"] = [_describe_reading(reading) for reading in call.readings]
        described.append(entry)
    return described


def _describe_reading(reading: Reading) -> dict[str, Any]:
    arguments: Any = reading.arguments
    if not reading.freeform:
        with suppress(ValueError):
            parsed = jiter.from_json(as_json(arguments).encode(), catch_duplicate_keys=True)
            json.dumps(parsed, allow_nan=False)  # NaN and 1e999 have no JSON form once parsed
            arguments = parsed
    return {"name": reading.name, "arguments": arguments}
