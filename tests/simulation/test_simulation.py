"""HOLDGATE_SEEDS sets how many runs there are. `make simulate` does many."""

import os
from collections import Counter

import pytest

from holdgate.engine import decide
from holdgate.streams.log.chain import Chain
from tests.simulation.invariants import check
from tests.simulation.world import simulate

SEEDS = range(int(os.environ.get("HOLDGATE_SEEDS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_invariant_holds_and_all_catches_up(seed):
    assert simulate(seed, check).lost_records > 0


def test_a_seed_gives_the_same_run_and_runs_reach_every_outcome():
    runs = [simulate(seed, check) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    assert sum((run.outcomes for run in runs), Counter()).keys() >= {
        "allowed policy", "allowed grant", "rejected policy", "approved operator", "denied operator",
        "expired", "abandoned"
    }  # fmt: skip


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
