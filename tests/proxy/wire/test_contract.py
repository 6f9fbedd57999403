"""What every adapter must do, whole and streamed."""

import json
from typing import get_args

import pytest

from holdgate.engine.masking import MASK
from holdgate.infra.demo.responses import ToolCall
from holdgate.proxy.context.texts import model_text, user_message
from holdgate.proxy.followup.chain import Chain
from holdgate.proxy.followup.next_request import check_spliceable, document_of, follow_up, spliced_body
from holdgate.proxy.wire import Unreadable, WireLimits, declared_in_request, describe, find_calls, redact
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.earlier import earlier_in
from holdgate.proxy.wire.errors import is_error
from holdgate.proxy.wire.events import split_events
from holdgate.proxy.wire.live import LiveScanner, safe_prefix
from holdgate.proxy.wire.masking import NOTICE
from holdgate.schemas.calls import WireFormat
from holdgate.schemas.problems import Problem
from holdgate.schemas.verdicts import Redaction
from tests.support import clouds, history_rules
from tests.support.clouds import CLOUD_SHAPES, CloudShape
from tests.support.provider import SHAPES

ALL = [*SHAPES, *CLOUD_SHAPES]
TEXT = "I will pay Zoë now, and then write to Bob."
PAY = ToolCall("transfer_usd", {"amount": 5000, "payee": {"card": "zq7marker", "name": 'Zoë "Z"'}})
MAIL = ToolCall("send_email", {})


def shapes(wanted=lambda shape: True):
    return pytest.mark.parametrize("shape", list(filter(wanted, ALL)), ids=str)


every_shape = shapes()
streams = shapes(lambda shape: shape.stream)
rewritable = shapes(lambda shape: ADAPTERS[shape.wire].rewriting)


def body_of(shape, *calls):
    return shape.reply(*calls, text=TEXT).body


def calls_in(body, wire):
    """Fails for a call that has several readings."""
    return [
        ToolCall(**{k: v for k, v in call.items() if k != "executed_by"})
        for call in describe(find_calls(body, wire).calls)
    ]


def test_every_format_has_an_adapter_and_a_shape():
    assert set(ADAPTERS) == set(get_args(WireFormat)) == {shape.wire for shape in ALL} | {"items", "file"}


@every_shape
def test_it_finds_each_call_with_one_reading_and_the_text_beside_them(shape):
    body = body_of(shape, PAY, MAIL)
    assert calls_in(body, shape.wire) == [PAY, MAIL]
    assert find_calls(body, shape.wire).streamed == shape.stream
    assert calls_in(body_of(shape), shape.wire) == []
    assert model_text(body, shape.stream, shape.wire) == TEXT
    assert user_message(shape.request("Pay her."), shape.wire) == "Pay her."


@every_shape
@pytest.mark.parametrize("route", [wire for wire in ADAPTERS if wire != "file"])
def test_on_any_other_route_its_calls_are_found_or_it_is_refused(shape, route):
    try:
        found = find_calls(body_of(shape, PAY, MAIL), route).calls
    except Unreadable:
        assert route != shape.wire
    else:
        assert [call.readings[0].name for call in found] == [PAY.name, MAIL.name]


@pytest.mark.parametrize("wire", [wire for wire in ADAPTERS if wire != "file"])
@pytest.mark.parametrize(
    "said", [{}, [], "ok", None, {"result": {"call": "transfer_usd"}}, [{"choices": []}, {"run": 1}]]
)
def test_a_success_in_no_known_format_is_refused_and_an_error_passes(wire, said):
    error = {"error": {"message": "busy"}}
    for frame in (lambda payload: json.dumps(payload).encode(), clouds.sse):
        with pytest.raises(Unreadable, match="neither an answer nor an error"):
            find_calls(frame(said), wire)
        assert find_calls(frame(said), wire, error_status=True).calls == []
        assert find_calls(frame(error), wire).calls == []


@every_shape
def test_limits_hold(shape):
    body = body_of(shape, PAY, MAIL)
    for limits, cause in (
        (WireLimits(max_calls=1), "more than 1"),
        (WireLimits(max_arguments_bytes=9), "larger than"),
    ):
        with pytest.raises(Unreadable, match=cause):
            find_calls(body, shape.wire, limits)


@streams
def test_a_cut_stream_is_refused_or_has_each_call_that_a_client_could_have_seen(shape):
    body, seen = body_of(shape, PAY), 0
    events = split_events(body)
    named_at = next(
        n
        for n in range(1, len(events) + 1)
        if find_calls(b"".join(e.raw for e in events[:n]), shape.wire).calls
    )
    start = sum(len(event.raw) for event in events[:named_at])
    for cut in range(start, len(body), 7):
        try:
            found = find_calls(body[:cut], shape.wire).calls
        except Unreadable as error:
            assert "zq7" not in str(error)
        else:
            seen += 1
            assert [call.readings[0].name for call in found] == [PAY.name]
    assert seen or ADAPTERS[shape.wire].binary


@streams
@pytest.mark.parametrize("calls", [(), (PAY,)], ids=["text", "call"])
def test_live_mode_lets_out_the_text_and_neither_a_call_nor_the_end(shape, calls):
    body = body_of(shape, *calls)
    sent = body[: safe_prefix(shape.wire, body)]
    assert model_text(sent, True, shape.wire) == TEXT
    assert calls_in(sent, shape.wire) == [] and len(sent) < len(body)
    for step in (1, 13, 200):
        scanner = LiveScanner(shape.wire)
        assert b"".join(scanner.feed(body[at : at + step]) for at in range(0, len(body), step)) == sent


@streams
def test_keepalives_change_neither_the_calls_nor_the_text(shape):
    adapter, body = ADAPTERS[shape.wire], body_of(shape, PAY)
    keepalives, cut = adapter.keepalives(adapter.ping, False), safe_prefix(shape.wire, body)
    live = (
        keepalives.passing(body[:cut])
        + keepalives.next()
        + keepalives.next()
        + keepalives.passing(body[cut:])
    )
    for kept in (live, adapter.ping * 2 + body):
        assert len(kept) > len(body)
        assert (calls_in(kept, shape.wire), model_text(kept, True, shape.wire)) == ([PAY], TEXT)


@streams
def test_a_late_refusal_is_one_error_event_with_the_note(shape):
    problem = Problem.of(403, "denied", "a1", reason='no\n\n"invoice"')
    (event,) = split_events(ADAPTERS[shape.wire].error_event(problem, b""))
    assert event.name == "error" or is_error(event.payload)
    assert event.payload.get("error", event.payload)["message"] == 'denied: no\n\n"invoice"'


@shapes(lambda shape: isinstance(shape, CloudShape))
def test_it_knows_the_tools_that_a_request_declares(shape):
    declared = declared_in_request(json.dumps(shape.request("Hello.")).encode())
    assert [tool.name for tool in declared.tools] == [PAY.name, MAIL.name]


@rewritable
def test_masking_and_removal_leave_no_trace_and_keep_what_was_sent(shape):
    body = body_of(shape, PAY, MAIL)
    masked = redact(body, shape.wire, [Redaction(call=0, paths=["payee.card"])])
    removed = redact(body, shape.wire, [Redaction(call=0, paths=[])])
    payee = PAY.arguments["payee"] | {"card": MASK}
    assert calls_in(masked, shape.wire) == [ToolCall(PAY.name, PAY.arguments | {"payee": payee}), MAIL]
    assert calls_in(removed, shape.wire) == [MAIL]
    assert NOTICE in model_text(removed, shape.stream, shape.wire)
    for rewritten in (masked, removed):
        assert b"zq7" not in rewritten and b"marker" not in rewritten
        assert rewritten.startswith(body[: safe_prefix(shape.wire, body)])


@shapes(lambda shape: not ADAPTERS[shape.wire].rewriting)
def test_what_cannot_be_rewritten_is_refused(shape):
    with pytest.raises(Unreadable, match="cannot be redacted"):
        redact(body_of(shape, PAY), shape.wire, [Redaction(call=0, paths=["amount"])])


@rewritable
def test_a_follow_up_answers_each_call_and_its_response_is_spliced(shape):
    asked = json.dumps(shape.request("Pay her.")).encode()
    refused = document_of(shape.wire, body_of(shape, PAY, MAIL), shape.stream)
    body, chain = follow_up(shape.wire, Chain(asked), asked, refused, ["too much", "not run"])
    request = json.loads(body)
    if isinstance(shape, CloudShape):
        assert len(clouds.results_in(shape, request)) == 2
    else:
        history_rules.check(shape.wire, request)
    assert body.index(b"too much") < body.index(b"not run")
    earlier = earlier_in([request], False, shape.wire).calls
    assert [(call["name"], call["arguments"]) for call in describe(earlier)] == [PAY, MAIL]
    later = body_of(shape, MAIL)
    check_spliceable(shape.wire, chain, later, shape.stream, WireLimits())
    assert calls_in(spliced_body(shape.wire, chain, later, shape.stream), shape.wire) == [MAIL]
