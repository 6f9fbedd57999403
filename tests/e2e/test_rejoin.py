"""Clients that give up before the hold does. All of this is the proxy's own work, so one log is enough."""

import time
from itertools import pairwise

import anthropic
import openai
import pytest

from holdgate.proxy.wire.adapters import ADAPTERS
from tests.support.gate import Gate
from tests.support.org import LARGE, bearer, policy_of
from tests.support.problems import assert_refused
from tests.support.provider import CHAT, SHAPES, Reply
from tests.support.waiting import eventually, in_background

STREAMS = [shape for shape in SHAPES if shape.stream]


@pytest.fixture(scope="module")
def gate(provider):
    with Gate(
        provider, hold_keepalive=True, keepalive_interval="100ms", rejoin_window="4s", hold_memory=0
    ) as gate:
        yield gate


def error_of(answer):
    try:
        return answer.result().error
    except (openai.APIError, anthropic.APIError) as raised:
        return raised


def departures(gate):
    """The proxy counts an agent that has hung up once its hold is ready to be rejoined."""
    return gate.metric("llmproxy", "holdgate_proxy_requests_total", status="499")


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if not shape.stream], ids=str)
def test_the_sdk_times_out_retries_and_gets_the_approved_bytes(gate, org, sdk, shape):
    reply, before, attempts = shape.reply(LARGE), departures(gate), []

    def once_sent(action):
        """It runs before the wait for an answer, and so before the timeout starts."""
        return lambda event, _: event == "http11.receive_response_headers.started" and action()

    def steer(request):
        attempts.append(request)
        if len(attempts) == 1:
            request.extensions["timeout"] = request.extensions["timeout"] | {"read": 0.1}
            request.extensions["trace"] = once_sent(lambda: org.pending(1))
        else:
            eventually(lambda: departures(gate) > before, "the proxy to see the agent leave")
            request.extensions["trace"] = once_sent(lambda: org.decide(org.pending(1)[0], "approve"))

    answer = sdk.send(shape, reply, on_request=steer, max_retries=1)
    assert answer.content == reply.body
    assert (len(attempts), len(answer.script.requests), len(org.approvals())) == (2, 1, 1)


def test_a_decision_made_while_the_agent_is_away_is_delivered_once_and_to_its_key(gate, org):
    script, other = gate.provider.script(CHAT.reply(LARGE)), org.new_key("agent", "other")
    before = departures(gate)
    with org.waiting_for(script):
        (approval,) = org.pending(1)
    eventually(lambda: departures(gate) > before, "the proxy to see the agent leave")
    org.decide(approval, "approve")
    with org.waiting_for(script, bearer(other)):
        org.pending(1)
        assert gate.http.send(org.request(script)).content == script.reply.body
        with org.waiting_for(script):
            assert (len(org.pending(2)), len(script.requests)) == (2, 3)


def test_a_resend_after_a_timeout_opens_no_second_hold_until_the_window_is_over(gate):
    org = gate.new_org(policy_of({"tool": "*", "verdict": "ask", "timeout": "200ms"}))
    script = gate.provider.script(CHAT.reply(LARGE))
    answers = [gate.http.send(org.request(script)) for _ in range(3)]
    assert {(answer.status_code, answer.json()["id"]) for answer in answers} == {
        (504, org.approvals()[0]["id"])
    }
    assert len(script.requests) == 1
    eventually(lambda: gate.http.send(org.request(script)) and len(script.requests) == 2, "the window to end")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_resend_after_a_denial_gets_it_again_streamed_or_not(gate, org, shape):
    script, other = gate.provider.script(shape.reply(LARGE)), org.new_key("agent", "other")
    approval, answer = org.hold(lambda: gate.http.send(org.request(script, shape)))
    org.decide(approval, "deny", reason="no invoice")
    assert "tool call denied by operator: no invoice" in answer.result().text
    for stream in (True, False):
        problem = assert_refused(gate.http.send(org.request(script, shape._replace(stream=stream))), 403)
        assert (problem["id"], problem["reason"]) == (approval["id"], "no invoice")
    assert (len(script.requests), len(org.approvals())) == (1, 1)
    script.reply = Reply()
    assert gate.http.send(org.request(script, shape, bearer(other))).status_code == 200


def test_a_denial_made_while_the_agent_is_away_reaches_its_resend_in_another_form(gate, org):
    script, before = gate.provider.script(CHAT.reply(LARGE)), departures(gate)
    with org.waiting_for(script):
        (approval,) = org.pending(1)
    eventually(lambda: departures(gate) > before, "the proxy to see the agent leave")
    org.decide(approval, "deny")
    script.reply = Reply()  # for a resend that outruns the decision's way to the proxy
    streamed = org.request(script, CHAT._replace(stream=True))
    eventually(lambda: gate.http.send(streamed).json().get("id") == approval["id"], "the denial")


@pytest.mark.parametrize("shape", STREAMS, ids=str)
def test_keepalive_sends_pings_and_then_the_unchanged_body(org, sdk, shape):
    reply, begun = shape.reply(LARGE), []
    approval, answer = org.hold(lambda: sdk.send(shape, reply, on_response=begun.append, max_retries=0))
    (response,) = eventually(lambda: begun, "the stream to begin")

    def arrival(count):
        eventually(
            lambda: response.num_bytes_downloaded >= count * len(ADAPTERS[shape.wire].ping), f"{count} pings"
        )
        return time.monotonic()

    assert min(later - earlier for earlier, later in pairwise(map(arrival, range(1, 6)))) < 0.4
    org.decide(approval, "approve")
    pings = answer.result().content.removesuffix(reply.body)
    assert pings.count(b"ping") > 3
    assert b"transfer" not in pings
    assert answer.result().calls == [LARGE]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_denial_is_an_error_that_the_sdk_raises_even_after_a_keepalive(gate, sdk, org, shape):
    answer = in_background(sdk.call, shape, LARGE)
    org.decide(org.pending(1)[0], "deny", reason="no invoice")
    assert "tool call denied by operator: no invoice" in str(error_of(answer))


def test_keepalive_ends_in_an_error_event_when_the_key_is_revoked_meanwhile(gate, sdk, org):
    answer = in_background(sdk.call, STREAMS[0], LARGE)
    (approval,) = org.pending(1)
    (key,) = (
        key for key in gate.api("GET", f"/keys?org={org.name}").json()["items"] if key["role"] == "agent"
    )
    gate.api("DELETE", f"/keys/{key['id']}").raise_for_status()
    org.decide(approval, "approve")
    assert "this key has been revoked" in str(error_of(answer))
