"""Building a follow-up and splicing its response, with no server."""

import json
from functools import reduce

import pytest

from holdgate.infra.demo.responses import ROUTES, ToolCall, build_request, build_response, stream_of
from holdgate.proxy.followup.chain import Chain, Denial
from holdgate.proxy.followup.next_request import (
    DIALECTS,
    check_spliceable,
    document_of,
    follow_up,
    spliced_body,
)
from holdgate.proxy.followup.sameness import likenesses
from holdgate.proxy.wire import Unreadable, WireLimits, find_calls, values
from holdgate.proxy.wire.dialect import CannotFollowError
from holdgate.proxy.wire.events import split_events
from holdgate.proxy.wire.usage import total
from holdgate.schemas.calls import Call, Reading
from tests.support import history_rules
from tests.support.history_rules import BadHistoryError
from tests.support.provider import SHAPES, Request
from tests.support.thinking_model import THOUGHT, ThinkingModel

REFUND, LOOK = ToolCall("refund", {"amount": 5000}), ToolCall("look", {})
TOOLS = [{"name": "refund"}, {"name": "look"}]


def request_of(wire, stream=False, **fields):
    return build_request(wire, "Hello.", stream) | {"tools": TOOLS} | fields


def ask(model, wire, request):
    return model.answer(Request("POST", ROUTES[wire], None, json.dumps(request).encode()))


def followed(wire, request, body, streamed=False, calls=1):
    asked = json.dumps(request).encode()
    return follow_up(wire, Chain(asked), asked, document_of(wire, body, streamed), ["no"] * calls)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_stream_is_sent_back_as_its_json_would_be_and_the_provider_accepts_it(shape):
    model, request = ThinkingModel(lambda _: [THOUGHT, "First.", REFUND, LOOK]), request_of(*shape)
    body, chain = followed(shape.wire, request, ask(model, shape.wire, request).body, shape.stream, calls=2)
    assert ask(model, shape.wire, json.loads(body)).status == 200
    assert (model.results, chain.told) == (["no", "no"], 1)
    assert b"First." in body
    assert Chain.unpack(chain.pack()) == chain


@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        ("anthropic", {"tool_choice": {"type": "tool", "name": "refund"}}),
        ("anthropic", {"tool_choice": {"type": "any"}, "tools": TOOLS[:1]}),
        (
            "anthropic",
            {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "{"}]},
        ),
        ("anthropic", {"messages": "a"}),
        ("chat", {"n": 2}),
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "refund"}}}),
        ("responses", {"conversation": "conv_1"}),
        ("responses", {"background": True}),
        ("responses", {"tool_choice": {"type": "allowed_tools", "mode": "required", "tools": TOOLS[:1]}}),
        ("responses", {"store": False}),
    ],
    ids=str,
)
def test_a_request_that_cannot_be_continued(wire, fields):
    body = ask(ThinkingModel(lambda _: [THOUGHT, REFUND]), wire, request_of(wire)).body
    followed(wire, request_of(wire), body)
    with pytest.raises(CannotFollowError):
        followed(wire, request_of(wire, **fields), body)


def test_a_choice_among_tools_and_encrypted_reasoning_can_be_continued():
    model = ThinkingModel(lambda _: [THOUGHT, REFUND])
    request = request_of(
        "responses", store=False, include=["reasoning.encrypted_content"], tool_choice="required"
    )
    body, _ = followed("responses", request, ask(model, "responses", request).body)
    assert ask(model, "responses", json.loads(body)).status == 200


@pytest.mark.parametrize(
    ("wire", "old", "new"),
    [
        ("anthropic", b'"stop_reason": "tool_use"', b'"stop_reason": "max_tokens"'),
        ("anthropic", b'"type": "text"', b'"type": "compaction"'),
        ("chat", b'"finish_reason": "tool_calls"', b'"finish_reason": "length"'),
        ("chat", b"5000}", b"50"),
        ("chat", b'"role"', b'"audio": {"id": "a"}, "role"'),
        ("chat", b'"role"', b'"role": "user", "role"'),
        ("responses", b'"function_call"', b'"computer_call"'),
    ],
)
def test_a_response_that_cannot_be_sent_back(wire, old, new):
    body = build_response(wire, [REFUND])
    assert old in body
    with pytest.raises(CannotFollowError):
        followed(wire, request_of(wire), body.replace(old, new))


@pytest.mark.parametrize("wire", ROUTES)
def test_a_stream_that_is_cut_anywhere_is_neither_sent_back_nor_passed_off_as_an_answer(wire):
    events = split_events(build_response(wire, [REFUND], stream=True))
    for count in range(1, len(events) - (wire == "chat")):
        body = b"".join(event.raw for event in events[:count])
        with pytest.raises(CannotFollowError):
            followed(wire, request_of(wire), body, streamed=True)
        with pytest.raises((CannotFollowError, Unreadable)):
            check_spliceable(wire, Chain(b""), body, True, WireLimits())


def test_a_splice_that_would_change_a_reading_is_refused():
    """A client that goes by position feeds the call nothing here. Renumbered, it would get the arguments."""
    body = build_response("anthropic", [REFUND], stream=True).replace(b'"index": 1', b'"index": 2')
    with pytest.raises(CannotFollowError):
        check_spliceable("anthropic", Chain(b""), body, True, WireLimits())


def test_a_follow_up_that_only_thinks_is_no_answer():
    message = json.loads(ask(ThinkingModel(lambda _: [THOUGHT]), "anthropic", request_of("anthropic")).body)
    with pytest.raises(CannotFollowError, match="no answer"):
        spliced_body("anthropic", Chain(b""), stream_of("anthropic", message), True)


@pytest.mark.parametrize("wire", ROUTES)
def test_a_splice_is_the_same_event_by_event_and_keeps_the_calls(wire):
    body = ask(ThinkingModel(lambda _: [THOUGHT, "Second.", LOOK]), wire, request_of(wire, True)).body
    splice = DIALECTS[wire].new_splice()
    spliced = b"".join(splice(event.raw) for event in split_events(body))
    assert spliced == spliced_body(wire, Chain(b""), body, True)
    assert find_calls(spliced, wire) == find_calls(body, wire)


def test_usage_adds_up_exactly():
    usages = (
        b'{"a":1,"d":{"b":2},"cost":0.1,"tier":"x","n":[1]}',
        b'{"a":2,"d":null,"cost":0.2,"tier":"y","n":[2]}',
    )
    summed = reduce(total, map(values.parse_plain, usages))
    assert values.dump(summed) == '{"a":3,"d":{"b":2},"cost":0.3,"tier":"y","n":[1,2]}'


@pytest.mark.parametrize(
    ("name", "arguments", "same"),
    [
        ("send_refund", '{ "to":"\\u0061", "amount": 5e3 }', True),
        ("Send-Refund", '{"amount": 5000.00, "to": "a"}', True),
        ("send_refund", '{"amount": 5000.000000000000000000000000000001, "to": "a"}', False),
        ("send_refund", '{"amount": 100, "to": "a"}', False),
        ("send_refund", '{"amount": 1e99999999999999999999, "to": "a"}', False),
        ("send_email", '{"amount": 5000, "to": "a"}', False),
    ],
)
def test_a_denied_call_is_known_however_it_is_spelled(name, arguments, same):
    denied = Call((Reading("send_refund", '{"amount": 5000, "to": "a"}'),))
    chain = Chain(b"", denials=[Denial("a1", "denied", "", b"", likenesses(denied))])
    assert bool(chain.repeats([Call((Reading(name, arguments),))])) == same


class TestTheStandInRefuses:
    """Or the tests that rely on it could not fail."""

    def history(self, wire):
        model, request = ThinkingModel(lambda _: [THOUGHT, REFUND]), request_of(wire)
        return model, json.loads(followed(wire, request, ask(model, wire, request).body)[0])

    @pytest.mark.parametrize("wire", ROUTES)
    def test_a_call_without_a_result(self, wire):
        model, request = self.history(wire)
        request.get("messages", request.get("input")).pop()
        assert ask(model, wire, request).status == 400

    def test_thinking_that_was_changed_or_moved(self):
        for edit in (lambda m: m[0].update(content="Hi."), lambda m: m[1]["content"][0].update(thinking="x")):
            _, request = self.history("anthropic")
            edit(request["messages"])
            with pytest.raises(BadHistoryError, match="bound"):
                history_rules.check_messages(request)

    @pytest.mark.parametrize(
        ("kept", "missing"), [([0, 1], "following item"), ([0, 2, 3], "'reasoning' item")]
    )
    def test_reasoning_apart_from_its_item(self, kept, missing):
        model, request = self.history("responses")
        with pytest.raises(BadHistoryError, match=missing):
            model.store.history({"input": [request["input"][at] for at in kept]})

    def test_a_previous_response_with_an_unanswered_call(self):
        model, _ = self.history("responses")
        with pytest.raises(BadHistoryError, match="No tool output"):
            model.store.history(
                {"input": "Go on.", "previous_response_id": next(iter(model.store.responses))}
            )
