"""Clients that give up before the hold does. All of this is the proxy's own work, so one log is enough."""

import time

import anthropic
import httpx
import openai
import pytest

from tests.support.gate import Gate
from tests.support.org import LARGE, bearer, policy_of
from tests.support.provider import CHAT, SHAPES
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


def give_up(org, script, **options):
    request = org.request(script, **options)
    request.extensions["timeout"] = httpx.Timeout(0.5).as_dict()
    with pytest.raises(httpx.ReadTimeout):
        org.gate.http.send(request)
    time.sleep(0.1)


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if not shape.stream], ids=str)
def test_the_sdk_times_out_retries_and_gets_the_approved_bytes(org, sdk, shape):
    reply = shape.reply(LARGE)
    approval, answer = org.hold(lambda: sdk.send(shape, reply, timeout=1, max_retries=5))
    time.sleep(1.8)
    org.decide(approval, "approve")
    assert answer.result().content == reply.body
    assert (len(answer.result().script.requests), len(org.approvals())) == (1, 1)


def test_a_decision_made_while_the_agent_is_away_is_delivered_once_and_to_its_key(org):
    script, other = org.gate.provider.script(CHAT.reply(LARGE)), org.new_key("agent", "other")
    give_up(org, script)
    org.decide(org.pending(1)[0], "approve")
    give_up(org, script, headers=bearer(other))
    assert org.gate.http.send(org.request(script)).content == script.reply.body
    give_up(org, script)
    assert (len(script.requests), len(org.pending(2))) == (3, 2)


def test_a_resend_after_a_timeout_opens_no_second_hold_until_the_window_is_over(gate):
    org = gate.new_org(policy_of({"tool": "*", "verdict": "ask", "timeout": "200ms"}))
    script = gate.provider.script(CHAT.reply(LARGE))
    answers = [gate.http.send(org.request(script)) for _ in range(3)]
    assert {(answer.status_code, answer.json()["id"]) for answer in answers} == {
        (504, org.approvals()[0]["id"])
    }
    assert len(script.requests) == 1
    eventually(lambda: gate.http.send(org.request(script)) and len(script.requests) == 2, "the window to end")


@pytest.mark.parametrize("shape", STREAMS, ids=str)
def test_keepalive_sends_pings_and_then_the_unchanged_body(org, sdk, shape):
    reply = shape.reply(LARGE)
    approval, answer = org.hold(lambda: sdk.send(shape, reply, timeout=1, max_retries=0))
    time.sleep(1.2)
    org.decide(approval, "approve")
    pings = answer.result().content.removesuffix(reply.body)
    assert pings.count(b"ping") > 3
    assert b"transfer" not in pings
    assert answer.result().calls == [LARGE]


@pytest.mark.parametrize("shape", STREAMS, ids=str)
def test_keepalive_ends_a_denial_with_an_error_that_the_sdk_raises(gate, sdk, org, shape):
    answer = in_background(sdk.call, shape, LARGE)
    org.decide(org.pending(1)[0], "deny")
    assert "tool call denied by operator" in str(error_of(answer))


def test_keepalive_ends_in_an_error_event_when_the_key_is_revoked_meanwhile(gate, sdk, org):
    answer = in_background(sdk.call, STREAMS[0], LARGE)
    (approval,) = org.pending(1)
    (key,) = (
        key for key in gate.api("GET", f"/keys?org={org.name}").json()["items"] if key["role"] == "agent"
    )
    gate.api("DELETE", f"/keys/{key['id']}").raise_for_status()
    org.decide(approval, "approve")
    assert "this key has been revoked" in str(error_of(answer))
