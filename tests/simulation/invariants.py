"""What must be true of any run. It reads the log by its own rule, not through the reader under test."""

from collections import Counter
from typing import NamedTuple

from holdgate.engine.audit import HASH_BYTES, final_rows
from holdgate.engine.evolve import evolve
from holdgate.engine.state import State
from holdgate.engine.verification import ChainCheck, Linked
from holdgate.schemas.events import EVENTS, Decided, Ended, Final, Held, Voted
from holdgate.streams.fold import Fold
from holdgate.streams.log.chain import payload_of
from tests.simulation.machinery import true_time_ms
from tests.simulation.world import GRANT_USES, MARKER, ORGS, PARTITIONS

RELEASING = ("allowed", "approved", "redacted")


class Summary(NamedTuple):
    outcomes: Counter
    lost_records: int
    """Those that landed after another with their sequence number."""
    trace: list


def winning_events(records):
    firsts = {}
    for record in records:
        firsts.setdefault(int.from_bytes(record.value[7:15]), record)
    assert list(firsts) == list(range(1, len(firsts) + 1)), "the sequence numbers have a gap"
    events = [(r.offset, event) for r in firsts.values() for event in EVENTS.decode(payload_of(r.value))[1]]
    return events, len(records) - len(firsts)


async def check(world):
    partitions = [winning_events(world.log.records["events", p]) for p in range(PARTITIONS)]
    placed = [pair for events, _ in partitions for pair in events]
    events = [event for _, event in placed]
    finals = {event.request.id: (offset, event) for offset, event in placed if isinstance(event, Final)}

    for _, id, status, records_then in world.told:
        if status in RELEASING:
            offset, final = finals.get(id, (records_then, None))
            assert offset < records_then and final.outcome == status, "released without a durable allow"

    opened = Counter(event.request.id for event in events if isinstance(event, Decided | Held))
    ended = Counter(event.request.id for event in events if isinstance(event, Final))
    assert set(opened.values()) == {1}, "a request was decided twice"
    assert ended == opened, "a hold did not end exactly once"
    by_command = {event.command_id: event for event in events if isinstance(event, Ended | Voted)}
    for command, status in world.decisions:
        if status == "done":
            event = by_command.get(command.id)
            assert event, "an acknowledged decision was lost"
            assert getattr(event, "outcome", "approved") == ("approved" if command.approve else "denied")
            assert event.request.agent.org == command.org, "one org decided another's hold"
        else:
            assert command.id not in by_command, "a decision that was refused took effect"
    for event in events:
        assert event.at < true_time_ms() + 30_000, "a wrong clock was recorded"
        if isinstance(event, Ended) and event.outcome == "approved":
            assert len(set(event.approvers)) == event.terms.quorum and event.at < event.terms.deadline
    uses = Counter(use.grant_id for event in events if isinstance(event, Decided) for use in event.grant_uses)
    assert max(uses.values(), default=0) <= GRANT_USES

    for partition, (winners, _) in enumerate(partitions):
        state, restored = State(), Fold(partition)
        for _, event in winners:
            evolve(state, event)
        await restored.restore(world.log)
        await restored.catch_up(world.log)
        (decider,) = world.network.deciders[partition]
        assert state == restored.state == decider.state, "the same events gave different states"
    for org in ORGS:
        check_audit_chain(org, [final for _, final in finals.values() if final.request.agent.org == org])

    stored = [record.value for records in world.log.records.values() for record in records]
    assert not any(MARKER.encode() in value for value in stored + world.network.carried), (
        "an argument lies unsealed"
    )
    assert (world.probes, world.waiting_clients) == (["allowed"] * len(ORGS), []), "it did not catch up"

    outcomes = Counter(f"{final.outcome} {final.via}".strip() for _, final in finals.values())
    return Summary(outcomes, sum(lost for _, lost in partitions), world.told)


def check_audit_chain(org, finals):
    chain = ChainCheck(org, 1, lambda *_: False)
    for final in finals:
        hashes = [final.chain[at : at + HASH_BYTES].hex() for at in range(0, len(final.chain), HASH_BYTES)]
        for row in final_rows(final, final.chain_position):
            chain.add(Linked(row, hashes[row.call], hashes[row.call + 1]))
