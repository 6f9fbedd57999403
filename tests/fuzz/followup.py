"""Sending a response back to the model, and splicing one. Either may be declined, without quoting it."""

import json

from holdgate.infra.demo.responses import ToolCall, build_request, build_response
from holdgate.proxy.followup.chain import Chain
from holdgate.proxy.followup.next_request import check_spliceable, document_of, follow_up
from holdgate.proxy.wire import Unreadable, WireLimits, find_calls
from holdgate.proxy.wire.dialect import CannotFollowError
from tests.fuzz import samples

WORDS = samples.WIRE_WORDS


def seeds():
    calls = [ToolCall("pay", {"card": samples.MARKER})]
    regular = [build_response(wire, calls, stream) for wire in samples.FORMATS for stream in (False, True)]
    return samples.responses() + regular


def check(data):
    for wire in samples.FORMATS:
        for attempt in (send_back, splice):
            try:
                attempt(wire, data, find_calls(data, wire))
            except (CannotFollowError, Unreadable) as error:
                assert samples.MARKER not in ascii(error)


def send_back(wire, data, found):
    asked, texts = json.dumps(build_request(wire, "Hello.")).encode(), ["result"] * len(found.calls)
    body, chain = follow_up(wire, Chain(asked), asked, document_of(wire, data, found.streamed), texts)
    assert body.count(b'"result"') >= len(found.calls)
    assert Chain.unpack(chain.pack()) == chain


def splice(wire, data, found):
    check_spliceable(
        wire, Chain(b"", usage=b'{"input_tokens":1,"cost":0.5}'), data, found.streamed, WireLimits()
    )
