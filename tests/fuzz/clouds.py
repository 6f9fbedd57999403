"""Google's and Amazon's readers: skipping events loses no call, live mode lets none out, and redaction holds."""

import json
import re
from base64 import b64encode
from contextlib import suppress

from holdgate.infra.demo.responses import ToolCall
from holdgate.proxy.context.texts import model_text
from holdgate.proxy.followup.chain import Chain
from holdgate.proxy.followup.next_request import check_spliceable, document_of, follow_up
from holdgate.proxy.wire import Unreadable, WireLimits, describe, find_calls, frames, redact
from holdgate.proxy.wire.adapters import ADAPTERS, READERS
from holdgate.proxy.wire.collector import Collector
from holdgate.proxy.wire.dialect import CannotFollowError
from holdgate.proxy.wire.earlier import earlier_in
from holdgate.proxy.wire.limits import DEFAULT_LIMITS
from holdgate.proxy.wire.live import LiveScanner, safe_prefix
from holdgate.proxy.wire.lookup import parsed
from holdgate.schemas.verdicts import Redaction
from tests.fuzz import samples
from tests.fuzz.sse import every_event, meanings
from tests.support.clouds import CLOUD_SHAPES, CloudShape, chunk, sse

WORDS = samples.WIRE_WORDS
_NAMED = re.compile(rb'\{"(\w{1,40})": ?(.*)\}', re.DOTALL)


def seeds():
    calls = [ToolCall("pay", {"amount": 5, "card": samples.MARKER}), ToolCall("ask", {})]
    bodies = [(ADAPTERS[shape.wire], shape.reply(*calls, thought="Hm.").body) for shape in CLOUD_SHAPES]
    pieces = [{"jsonPath": "$.to[0].card", "stringValue": samples.MARKER, "willContinue": True}]
    fragments = [{"name": "pay", "willContinue": True}, {"partialArgs": pieces, "willContinue": True}, {}]
    chunks = [chunk({"functionCall": each}) for each in fragments] + [
        chunk({"executableCode": {"code": "1"}})
    ]
    cohere = {"is_finished": False, "tool_call_delta": {"index": 0, "name": "pay", "parameters": "{}"}}
    others = [
        sse(*chunks),
        json.dumps(chunks).encode(),
        sse(chunks[0]) + json.dumps(chunks[1], indent=1).encode(),
        sse(cohere),
    ]
    return [
        *(body for _, body in bodies),
        *(each.as_sse(body) for each, body in bodies if each.binary),
        *others,
    ]


def check(data):
    """A mutated frame fails its checksum, so the lines of a text are also tried as sound frames."""
    events = [line.removeprefix(b"data: ") for line in data.split(b"\n") if line]
    named = filter(None, map(_NAMED.fullmatch, events))
    check_body("converse", b"".join(frames.frame(each[1].decode(), each[2]) for each in named))
    check_body(
        "invoke", b"".join(frames.frame("chunk", b'{"bytes":"%s"}' % b64encode(each)) for each in events)
    )
    for wire in ("gemini", "interactions", "converse", "invoke", "items", "file"):
        check_body(wire, data)
        with suppress(Unreadable):
            earlier_in([parsed(data)], False, wire)


def check_body(wire, body):
    check_live(wire, body)
    try:
        found = find_calls(body, wire)
    except Unreadable as error:
        assert samples.MARKER not in str(error)
        return
    json.dumps(describe(found.calls), allow_nan=False, ensure_ascii=False).encode()
    model_text(body, found.streamed, wire)
    if found.streamed and wire != "items":
        with suppress(Unreadable):  # for an event that holds no call
            assert meanings(calls_in_every_event(wire, body)) <= meanings(found.calls)
    if found.calls and ADAPTERS[wire].rewriting:
        check_rewriting(wire, body, found)


def calls_in_every_event(wire, body):
    found = Collector(DEFAULT_LIMITS)
    events = list(every_event(ADAPTERS[wire].as_sse(body)))
    for reader in READERS[wire][:4]:
        reader.read_stream(events, found)
    return found.calls()


def check_live(wire, body):
    sent = body[: safe_prefix(wire, body)]
    scanner, step = LiveScanner(wire), len(body) % 61 + 1
    assert b"".join(scanner.feed(body[at : at + step]) for at in range(0, len(body), step)) == sent
    with suppress(Unreadable):
        assert not calls_in_every_event(wire, sent)


def check_rewriting(wire, body, found):
    for paths in (["card", "to.card"], []):
        with suppress(Unreadable):
            redacted = redact(body, wire, [Redaction(call=at, paths=paths) for at in range(len(found.calls))])
            assert len(find_calls(redacted, wire).calls) == (len(found.calls) if paths else 0)
    asked = json.dumps(CloudShape(wire, False).request("Hello.")).encode()
    with suppress(CannotFollowError, Unreadable):
        refused = document_of(wire, body, found.streamed)
        _, chain = follow_up(wire, Chain(asked), asked, refused, ["result"] * len(found.calls))
        check_spliceable(wire, chain, body, found.streamed, WireLimits())
