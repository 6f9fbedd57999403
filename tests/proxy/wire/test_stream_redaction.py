import json

import pytest

from holdgate.engine.masking import MASK
from holdgate.proxy.wire import Unreadable, describe, find_calls, redact
from holdgate.proxy.wire.events import split_events
from holdgate.proxy.wire.live import safe_prefix
from holdgate.proxy.wire.masking import NOTICE
from holdgate.schemas.verdicts import Redaction
from tests.proxy.wire import bodies as b
from tests.proxy.wire.streams import FORMATS, built, samples, sdk_message, with_thought

each_format = pytest.mark.parametrize("wire_format", FORMATS)


def remove(*calls):
    return [Redaction(call=call, paths=[]) for call in calls]


@each_format
def test_a_mask_leaves_no_copy_of_the_value(wire_format):
    redacted = redact(built(wire_format), wire_format, [Redaction(call=0, paths=["card"])])
    assert b"4111" not in redacted and b"1111" not in redacted
    assert MASK in json.dumps(sdk_message(wire_format, redacted))
    assert b.readings(redacted, wire_format)[0] == [("pay", '{"amount":5000,"card":"[REDACTED]"}')]


@each_format
def test_removal_leaves_a_notice_and_ends_the_turn_only_with_the_last_call(wire_format):
    one, both = (redact(built(wire_format), wire_format, remove(*calls)) for calls in ((0,), (0, 1)))
    message = json.dumps(sdk_message(wire_format, one))
    assert NOTICE in message and "bob" in message and "5000" not in message
    assert not any(word in one for word in (b"end_turn", b'"stop"'))
    ending = {"anthropic": '"end_turn"', "chat": '"stop"', "responses": '"completed"'}[wire_format]
    assert ending in json.dumps(sdk_message(wire_format, both))


@pytest.mark.parametrize(("wire_format", "before"), [("anthropic", 2), ("responses", 1)])
def test_a_thought_that_the_provider_would_refuse_goes_too(wire_format, before):
    redacted = redact(with_thought(wire_format, before), wire_format, remove(0))
    message = json.dumps(sdk_message(wire_format, redacted))
    assert "Hm." not in message and "bob" in message
    numbers = [event.payload.get("sequence_number") for event in split_events(redacted)]
    assert wire_format == "anthropic" or numbers == sorted(set(numbers))
    assert b"Hm." in redact(with_thought(wire_format, 0), wire_format, remove(0))


def test_each_call_of_each_sample_can_be_removed_and_masked_behind_what_was_sent():
    for name, wire_format, body in samples():
        calls = describe(find_calls(body, wire_format).calls)
        sent = body[: safe_prefix(wire_format, body)]
        for number, call in list(enumerate(calls))[:2]:
            if len(body) > 100_000 or any("readings" in each for each in calls):
                continue
            removed = redact(body, wire_format, remove(number))
            assert removed.startswith(sent), name
            assert describe(find_calls(removed, wire_format).calls) == calls[:number] + calls[number + 1 :]
            for key in call["arguments"] if isinstance(call["arguments"], dict) else ():
                masked = redact(body, wire_format, [Redaction(call=number, paths=[key])])
                assert masked.startswith(sent), name
                arguments = describe(find_calls(masked, wire_format).calls)[number]["arguments"]
                assert arguments == call["arguments"] | {key: MASK}, name


def test_a_call_that_shares_its_place_with_text_already_sent_refuses_the_stream():
    body = b.sse(b.added({"type": "message", "id": "m"}), b.item_done(b.function_call()))
    with pytest.raises(Unreadable, match="several ways"):
        redact(body, "responses", remove(0))


def test_a_copy_that_the_rewriter_does_not_know_refuses_the_stream():
    whole = {"choices": [{"index": 0, "message": {"tool_calls": [b.function()]}}]}
    with pytest.raises(Unreadable, match="several ways"):
        redact(b.sse(whole), "chat", [Redaction(call=0, paths=["amount"])])
