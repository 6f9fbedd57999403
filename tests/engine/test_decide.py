import copy

import pytest

from holdgate.engine.decide import decide
from holdgate.engine.directory import LockedError
from holdgate.engine.evolve import evolve
from holdgate.engine.state import State
from holdgate.schemas.commands import Abandon, Expire, Poll, Resolve
from holdgate.schemas.control import PolicyWritten, Scope
from holdgate.schemas.verdicts import Agent
from tests.support.engine import Engine, call
from tests.support.org import PAYMENTS, policy_of

SMALL, LARGE = call("transfer_usd", amount=1000), call("transfer_usd", amount=5000)


@pytest.fixture
def engine():
    return Engine(PAYMENTS)


def test_the_most_severe_call_decides_a_response(engine):
    assert engine.inspect(SMALL).status == "allowed"
    assert engine.inspect(SMALL, LARGE).status == "pending"
    rejected = engine.inspect(LARGE, call("delete_user"))
    assert (rejected.status, rejected.detail) == ("rejected", "agents may not delete")


def test_deciding_changes_nothing_and_the_events_rebuild_the_state(engine):
    held = engine.inspect(LARGE)
    before = copy.deepcopy(engine.state)
    command = engine.command(Resolve, approval_id=held.id, approve=True, by="olga")
    assert decide(engine.state, command, engine.now, engine.context)
    assert engine.state == before
    engine.run(command)
    rebuilt = State()
    for event in engine.events:
        evolve(rebuilt, event)
    assert rebuilt == engine.state


def test_a_repeated_decision_is_acknowledged_again_and_another_is_a_conflict(engine):
    held = engine.inspect(LARGE)
    approval = engine.command(Resolve, approval_id=held.id, approve=True, by="olga")
    assert [engine.run(approval).status for _ in range(2)] == ["done", "done"]
    denial = engine.resolve(held, approve=False, by="omar")
    assert (denial.status, denial.detail) == ("conflict", "this approval is already approved by olga")
    assert len(engine.events) == 2


@pytest.mark.parametrize(("waited", "outcome"), [(59_999, "approved"), (60_000, "expired")])
def test_a_decision_checks_the_deadline_itself(engine, waited, outcome):
    held = engine.inspect(LARGE)
    engine.now += waited
    engine.run(engine.command(Expire, approval_id="other"))
    engine.resolve(held)
    assert engine.run(engine.command(Poll, approval_ids=[held.id])).status == outcome


def test_an_early_expiry_and_a_late_abandonment_record_nothing(engine):
    held = engine.inspect(LARGE)
    engine.run(engine.command(Expire, approval_id=held.id))
    engine.resolve(held)
    engine.run(engine.command(Abandon, approval_id=held.id, detail="gone"))
    assert [type(event).__name__ for event in engine.events] == ["Held", "Ended"]


def test_a_late_command_is_dropped_and_its_id_forgotten(engine):
    command = engine.inspection(SMALL)
    engine.run(command)
    engine.now += 5001
    engine.inspect(SMALL)
    assert command.id not in engine.state.answered
    assert decide(engine.state, command, engine.now, engine.context) == []


def test_another_org_cannot_decide_a_hold(engine):
    assert engine.resolve(engine.inspect(LARGE), org="globex").status == "unknown"


def test_the_shortest_timeout_of_the_asking_rules_applies():
    engine = Engine(
        policy_of(
            {"tool": "a", "verdict": "ask", "timeout": "1h"}, {"tool": "b", "verdict": "ask", "timeout": "2m"}
        )
    )
    assert engine.inspect(call("a"), call("b")).deadline == engine.now + 120_000


def test_whatever_cannot_be_judged_is_refused(engine):
    assert engine.inspect(SMALL, sealed=b"").fault == "unavailable"
    assert engine.inspect(LARGE, hold_quota=0).fault == "over_quota"
    engine.change(PolicyWritten(scope=Scope(org="acme"), document='{"inspectors": 1}'))
    assert "unusable" in engine.inspect(SMALL).detail
    assert {event.outcome for event in engine.events} == {"refused"}


PLATFORM, ORG = Scope(), Scope(org="acme")
GROUP, AGENT = Scope(org="acme", group="billing"), Scope(org="acme", agent="bot")


@pytest.mark.parametrize(
    ("writes", "in_force"),
    [
        ([(PLATFORM, ""), (ORG, ""), (GROUP, ""), (AGENT, "")], [AGENT]),
        ([(AGENT, ""), (GROUP, "lock"), (ORG, "lock")], [ORG]),
        ([(PLATFORM, "baseline"), (ORG, ""), (AGENT, "")], [PLATFORM, AGENT]),
        ([(PLATFORM, ""), (ORG, "baseline")], [ORG]),
        ([(PLATFORM, "baseline"), (ORG, "lock"), (GROUP, "baseline")], [PLATFORM, ORG]),
        ([(Scope(org="globex"), "lock")], []),
    ],
)
def test_the_scope_chain(writes, in_force):
    engine = Engine()
    for scope, flag in writes:
        engine.set_policy(PAYMENTS, scope, **({flag: True} if flag else {}))
    assert [layer.written.scope for layer in engine.directory.layers("acme", "billing", "bot")] == in_force


def test_a_lock_binds_only_narrower_scopes(engine):
    engine.set_policy(PAYMENTS, ORG, lock=True)
    engine.directory.check_unlocked(ORG)
    with pytest.raises(LockedError, match=r"lock of org acme \(version 2\)"):
        engine.directory.check_unlocked(AGENT)


@pytest.mark.parametrize(("count", "status"), [(40, "allowed"), (50, "rejected")])
def test_the_shell_text_of_one_response_is_bounded(engine, count, status):
    reply = engine.inspect(*[call("Bash", command="echo " + "x" * 3000)] * count)
    assert (reply.status, "over the limit" in reply.detail) == (status, status == "rejected")


def test_a_ruling_is_reused_only_where_no_argument_had_a_part_in_it():
    rules = [
        {"tool": "Read", "when": "args.path == 'b'", "verdict": "deny"},
        {"tool": "Grep", "tiers": ["api"], "verdict": "ask"},
    ]
    engine = Engine(policy_of(*rules))
    calls = [
        call("read_file", path="a"),
        call("read_file", path="b"),
        call("grep"),
        call("grep"),
        call("search"),
    ]
    assert [engine.inspect(made).status for made in calls] == [
        "allowed",
        "rejected",
        "pending",
        "pending",
        "allowed",
    ]
    assert (
        engine.inspect(call("grep"), agent=Agent(org="acme", name="bot", tier="subagent")).status == "allowed"
    )
