"""Holds on a server whose deadline is short."""

import time

import pytest

from tests.support.feed import feed
from tests.support.gate import Gate
from tests.support.org import LARGE, PAYMENTS, policy_of
from tests.support.problems import assert_refused
from tests.support.provider import SHAPES
from tests.support.waiting import in_background

TIMEOUT_SECONDS = 2


@pytest.fixture(scope="module")
def gate(provider, log):
    with Gate(provider, log, escalation_timeout=f"{TIMEOUT_SECONDS}s") as gate:
        yield gate


def test_a_passed_deadline_is_a_504_that_the_sdks_do_not_repeat(org, sdk):
    with feed(org) as events:
        for waiting in [in_background(sdk.call, shape, LARGE) for shape in SHAPES]:
            answer = waiting.result()
            assert_refused(answer, 504, "approval timed out")
            assert len(answer.script.requests) == 1
        names = sorted(next(events).name for _ in range(2 * len(SHAPES)))
    assert names == ["expired"] * len(SHAPES) + ["registered"] * len(SHAPES)
    approvals = org.approvals()
    assert [approval["status"] for approval in approvals] == ["expired"] * len(SHAPES)
    assert "expired" in org.decide(approvals[0], "approve", expect=409).json()["detail"]


def test_approve_racing_deny_racing_expiry_ends_once(gate):
    def race(org, lead_seconds):
        approval, waiting = org.hold()
        time.sleep(TIMEOUT_SECONDS - lead_seconds)
        racing = {
            ending: in_background(org.decide, approval, decision, expect=None)
            for ending, decision in (("approved", "approve"), ("denied", "deny"))
        }
        statuses = {ending: attempt.result().status_code for ending, attempt in racing.items()}
        assert sorted(statuses.values()) in ([200, 409], [409, 409])
        winner = next((ending for ending, status in statuses.items() if status == 200), "expired")
        assert org.status(approval) == winner
        assert waiting.result().status_code == {"approved": 200, "denied": 403, "expired": 504}[winner]
        return winner

    leads = [TIMEOUT_SECONDS, 0.4, 0.2, 0.15, 0.1, 0.07, 0.04, 0.02, 0, -0.2]
    unhurried = policy_of({"tool": "*", "verdict": "escalate", "timeout": "1h"})
    orgs = [gate.new_org(unhurried), *(gate.new_org(PAYMENTS) for _ in leads[1:])]
    races = [in_background(race, org, lead) for org, lead in zip(orgs, leads, strict=True)]
    winners = [ended.result() for ended in races]
    assert winners[0] != "expired" and winners[-1] == "expired"
