"""A short run with one broker and two workers, and proof that the checker can fail."""

from collections import Counter

import pytest

from holdgate.schemas.events import Decided, Ended, LaterFact
from tests.chaos import faults
from tests.chaos.checker import check
from tests.chaos.evidence import gather
from tests.chaos.load import Load
from tests.support.gate import ROLES, Gate
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def evidence(provider, kafka):
    with Gate(provider, kafka, roles=(*ROLES, "worker-2"), escalation_timeout="30s") as gate:
        with Load(gate, seed=1, per_second=10) as load:
            for fault in (faults.killed, faults.paused):
                faults.endure(load, fault(gate, faults.serving_worker(gate)))
            faults.serving_worker(gate)
            eventually(
                lambda: len({d.outcome for d in load.decisions if d.status == 200}) == 2,
                "an approval and a denial each to win a race",
                60,
            )
        gathered = gather(gate, load.orgs, load.calls, load.decisions)
        faults.assert_every_copy_serves(gate, load.orgs)
        return gathered


@pytest.mark.long
def test_nothing_is_lost_when_a_worker_is_killed_or_paused(evidence):
    assert check(evidence).keys() >= {"allowed", "rejected", "approved", "denied"}


def doctored(evidence):
    """Histories that break one promise each, by the words with which the checker must say so."""
    calls, decisions, events, audits, _ = evidence
    released = next(call for call in calls if call.released and call.kind == "allow")
    rejected = next(call for call in calls if call.status == 403 and call.kind == "reject")
    allow = next(e for e in events if isinstance(e, Decided) and e.request.id == released.id)
    denial = next(d for d in decisions if d.status == 200 and d.outcome == "denied")
    ending = next(e for e in events if isinstance(e, Ended) and e.request.id == denial.approval_id)
    collected = next(call for call in calls if call.released and call.kind != "allow")
    claim = next(e for e in events if isinstance(e, LaterFact) and e.request_id == collected.id)
    overruled = [d._replace(status=409) if d.approval_id == denial.approval_id else d for d in decisions]
    return [
        ("without a durable allow", {"events": [event for event in events if event is not allow]}),
        ("without a durable allow", {"calls": [*calls, rejected._replace(status=200, released=True)]}),
        ("released two calls", {"calls": [*calls, released]}),
        ("refusal is not on record", {"calls": [*calls, rejected._replace(id="other")]}),
        ("no fault explains", {"calls": [*calls, rejected._replace(status=500)]}),
        ("decided twice", {"events": [*events, allow]}),
        ("ended twice", {"events": [*events, ending]}),
        ("left open", {"events": [event for event in events if event is not ending]}),
        ("lost or changed", {"decisions": [*decisions, denial._replace(outcome="approved")]}),
        ("lost or changed", {"decisions": [*decisions, denial._replace(approval_id="other")]}),
        ("refused took effect", {"decisions": overruled}),
        ("audit of api differs", {"audits": {"api": audits["api"] + Counter([(released.id, "allowed")])}}),
        ("audit of api differs", {"audits": {"api": audits["api"] - Counter([(released.id, "allowed")])}}),
        ("claimed twice", {"events": [*events, claim]}),
        ("without a durable claim", {"events": [event for event in events if event is not claim]}),
        ("export of api differs", {"exported": {"api": 1}}),
    ]


@pytest.mark.long
def test_the_checker_fails_on_a_doctored_history(evidence):
    for complaint, changes in doctored(evidence):
        with pytest.raises(AssertionError, match=complaint):
            check(evidence._replace(**changes))
