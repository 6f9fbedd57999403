"""HOLDGATE_SEEDS sets how many runs there are. `make simulate` does many."""

import os
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import pytest

from holdgate.engine import decide
from holdgate.engine.holds import approvals
from holdgate.engine.judge import clearing
from holdgate.schemas.commands import (
    AcceptTools,
    Attach,
    Cancel,
    CheckTickets,
    Deliver,
    Detach,
    Expire,
    ForgetTools,
    JudgeAnswer,
    Poll,
    ReadHistory,
    ReadTool,
    Reply,
    Report,
    ReportRun,
    ReportTask,
    Revoke,
    SeeTools,
    Sweep,
    Watch,
)
from holdgate.streams.log.chain import Chain
from holdgate.streams.worker import batching
from holdgate.streams.worker.writer import Writer
from tests.engine.test_answers import KINDS
from tests.simulation.invariants import check
from tests.simulation.world import simulate

SEEDS = range(int(os.environ.get("HOLDGATE_SEEDS", "6")))


@lru_cache(12)
def checked_run(seed):
    return simulate(seed, check)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_invariant_holds_and_all_catches_up(seed):
    assert checked_run(seed).lost_records > 0


OF_MCP = {AcceptTools, Cancel, CheckTickets, ForgetTools, ReadTool, ReportRun, ReportTask, SeeTools}
"""These are not simulated. tests/chaos/test_mcp.py puts real processes under kills."""


def test_a_seed_gives_the_same_run_and_runs_reach_every_outcome():
    runs = [simulate(1, check), *map(checked_run, (1, 2, 3))]
    assert runs[0] == runs[1] != runs[2]
    assert sum((run.outcomes for run in runs), Counter()).keys() >= {
        "allowed policy", "allowed grant", "rejected policy", "approved operator", "denied operator",
        "expired", "abandoned", "refused", "approved harness", "denied harness", "allowed judge", "rejected judge",
        "allowed pass",
    }  # fmt: skip
    answers = sum((run.answers for run in runs), Counter())
    assert {kind for kind, _ in answers} == set(KINDS) - OF_MCP - {
        Poll,
        Expire,
        Attach,
        Detach,
        Watch,
        Deliver,
        Sweep,
        ReadHistory,
    }  # a poll is answered under its holds' ids, and test_rejoins.py sends those of a delivery
    assert answers.keys() >= {
        (Revoke, "done"),
        (Revoke, "unknown"),
        (Report, "conflict"),
        (JudgeAnswer, "done"),
    }


def failures():
    """With a check removed, a run may also break a worker before the invariants are reached."""
    for seed in range(30):
        try:
            simulate(seed, check)
        except (AssertionError, KeyError) as error:
            yield str(error)


def test_it_fails_when_a_writer_does_not_check_the_chain(monkeypatch):
    async def assume_won(chain, log, value):
        chain.next_offset = len(log.records[chain.topic, chain.partition])
        return True if value else None

    monkeypatch.setattr(Chain, "next_is", assume_won)
    assert any("durable allow" in failure or "was lost" in failure for failure in failures())


def test_it_fails_when_repeats_are_not_checked(monkeypatch):
    monkeypatch.setattr(decide, "is_repeat", lambda *_: False)
    assert any("decided twice" in failure or "durable allow" in failure for failure in failures())


def test_it_fails_when_a_stale_worker_acknowledges_a_revocation(monkeypatch):
    granted, given, confirm = set(), [], Writer.confirm_current

    def done_by_default(state, command, now):
        """Only for a grant that some worker has, so that nothing but a stale state makes the answer wrong."""
        granted.update((command.org, id) for id in state.org(command.org).grants)
        known = isinstance(command, Revoke) and (command.org, command.grant_id) in granted
        replies = [Reply(id=command.id, status="done")] if known else decide.answer(state, command, now)
        given.extend(replies)
        return replies

    async def confirm_only_unknown(writer):
        if given[-1].status == "unknown":
            await confirm(writer)

    monkeypatch.setattr(batching, "answer", done_by_default)
    monkeypatch.setattr(Writer, "confirm_current", confirm_only_unknown)
    assert any("Revoke was acknowledged with no durable effect" in failure for failure in failures())


def test_it_fails_when_a_worker_answers_without_knowing_that_it_is_current(monkeypatch):
    async def assume_current(writer):
        pass

    monkeypatch.setattr(Writer, "confirm_current", assume_current)
    assert any("something durable is unknown" in failure for failure in failures())


def test_it_fails_when_any_key_may_report(monkeypatch):
    report = approvals.report
    monkeypatch.setattr(
        approvals, "report", lambda org, command, now: report(org, replace(command, key_id="k1"), now)
    )
    assert any("another key ended a prompt" in failure for failure in failures())


def test_it_fails_when_the_judge_clears_what_it_doubts(monkeypatch):
    monkeypatch.setattr(clearing, "MIN_CONFIDENCE", 0)
    assert any("that it doubted" in failure for failure in failures())
