"""Losing the worker or the broker, with each role in its own process."""

import pytest

from holdgate.infra.kafka.broker import Broker
from tests.support.gate import Gate
from tests.support.org import EMAIL, PAYMENTS, SMALL, policy_of
from tests.support.problems import assert_problem, assert_refused
from tests.support.provider import SHAPES
from tests.support.sdk import Sdk
from tests.support.streaming import assert_streams_through
from tests.support.waiting import eventually, in_background


def test_holds_outlive_a_killed_worker_and_can_be_decided_or_expire(provider, kafka):
    hurried = {"tool": EMAIL.name, "verdict": "escalate", "timeout": "10s"}
    with Gate(provider, kafka) as gate:
        org = gate.new_org(policy_of(*PAYMENTS["inspectors"][0]["rules"], hurried))
        (to_approve, approved), (to_deny, denied) = org.hold(), org.hold()
        to_expire, expired = org.hold(lambda: org.call(EMAIL))
        gate.wait_holding(3)
        gate.kill("worker")
        gate.start("worker")
        eventually(lambda: org.call(SMALL).status_code == 200, "the new worker to decide")
        org.decide(to_approve, "approve")
        org.decide(to_deny, "deny")
        assert approved.result().status_code == 200
        assert_refused(denied.result(), 403)
        assert_refused(expired.result(), 504)
        eventually(lambda: org.status(to_expire) == "expired", "the expiry to be recorded")


@pytest.fixture(scope="module")
def broker():
    with Broker() as broker:
        yield broker


@pytest.fixture(scope="module")
def gate(provider, broker):
    with Gate(provider, broker.bootstrap) as gate:
        yield gate


def test_without_kafka_nothing_falls_open_and_all_resumes_when_it_returns(gate, broker, org):
    ungoverned = gate.new_org()
    approval, waiting = org.hold()
    gate.wait_holding(1)
    broker.kill()

    with Sdk(org) as sdk:
        check = in_background(gate.api, "POST", "/check", org.agent, json={"tool": SMALL.name})
        calls = [in_background(sdk.call, shape, SMALL, max_retries=0) for shape in SHAPES]
        refusals = [assert_problem(check.result(), 503), *(assert_refused(c.result(), 503) for c in calls)]
    for shape in SHAPES:
        assert_streams_through(ungoverned, shape)
    eventually(lambda: not gate.is_ready("worker"), "the worker to say that it is not ready")
    assert gate.http.get(f"{gate.proxy_url}/healthz").status_code == 200

    broker.start()
    gate.wait_ready()
    eventually(lambda: org.call(SMALL).status_code == 200, "calls to pass again", 60)
    org.decide(approval, "approve")
    assert waiting.result().status_code == 200
    assert gate.new_org(PAYMENTS).call(SMALL).status_code == 200
    for refusal in refusals:
        (row,) = org.audit(1, id=refusal["id"])
        assert row["outcome"] == "refused"


@pytest.mark.long
def test_without_kafka_a_stop_signal_still_ends_each_process(gate, broker, org):
    _, waiting = org.hold()
    gate.wait_holding(1)
    broker.kill()
    assert gate.stop() == dict.fromkeys(gate.roles, 0)
    assert_refused(waiting.result(), 503)
