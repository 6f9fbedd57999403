"""The event splitter skips most events unparsed. It must find the calls that parsing every event finds."""

import re
from unittest.mock import patch

from holdgate.proxy.wire import Unreadable, find_calls, runs, values
from holdgate.proxy.wire.adapters import READERS
from holdgate.proxy.wire.collector import Collector
from holdgate.proxy.wire.limits import DEFAULT_LIMITS
from tests.fuzz import samples
from tests.proxy.wire.bodies import streamed_call

WORDS = samples.WIRE_WORDS


def seeds():
    regular = [streamed_call(name, ['{"a', '":', '"\\n', "\u00e9", '"', "}"]) for name in samples.FORMATS]
    return regular + [body for body in samples.responses() if b"data:" in body]


def every_event(body):
    """The standard's algorithm, line by line. A client drops data that it cannot parse."""
    name, data = b"", []
    for line in re.split(rb"\r\n|\r|\n", body.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        field, _, value = line.partition(b":")
        if field == b"event":
            name = value.removeprefix(b" ")
        elif field == b"data":
            data.append(value)
        elif not line:
            try:
                payload = values.parse_views(b"\n".join(data))[0]
            except ValueError:
                payload = None
            if isinstance(payload, dict):
                yield name.decode(errors="replace"), payload
            name, data = b"", []


def meanings(calls):
    return {(each.name, values.canonical(each.arguments)) for call in calls for each in call.readings}


def check(data):
    """Mutation seldom makes a run of like events, so each input is also tried with its events repeated."""
    check_stream(data)
    check_stream(b"".join(event * 5 for event in re.split(rb"(?<=\n\n)", data)))


def check_stream(data):
    expected = Collector(DEFAULT_LIMITS)
    try:
        found = find_calls(data, "chat").calls
        events = list(every_event(data))
        for reader in READERS["chat"][:3]:
            reader.read_stream(events, expected)
    except Unreadable:
        return
    with patch.object(runs, "fuse", bytes):
        assert find_calls(data, "chat").calls == found
    assert meanings(expected.calls()) <= meanings(found)
