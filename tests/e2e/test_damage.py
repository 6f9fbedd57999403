"""Records on Kafka that Holdgate cannot read."""

import asyncio

import pytest

from holdgate.infra.server.storage import open_storage
from holdgate.infra.settings import StorageSettings
from holdgate.streams.log.chain import Chain, frame
from tests.support.gate import Gate
from tests.support.org import PAYMENTS, SMALL
from tests.support.problems import assert_refused
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def gate(provider, kafka):
    with Gate(provider, kafka) as gate:
        yield gate


def with_storage(gate, work):
    async def run():
        async with open_storage(StorageSettings(**gate.log_flags)) as storage:
            return await work(storage)

    return asyncio.run(run())


@pytest.fixture(scope="module")
def orgs(gate):
    """One for each partition, with a call behind it."""
    made = [gate.new_org(PAYMENTS) for _ in range(3)]

    async def by_partition(storage):
        return {storage.control.directory.orgs[org.name]: org for org in made}

    assert all(org.call(SMALL).status_code == 200 for org in made)
    return with_storage(gate, by_partition)


def worker_lines(gate, event):
    return [line for line in (gate.home / "worker.log").read_text().splitlines() if event in line]


@pytest.mark.long
def test_an_unreadable_command_is_set_aside_and_reported_and_stalls_nothing(gate, orgs):
    async def send_unreadable(storage):
        real, *_ = [
            record.value
            async for batch in storage.log.read("commands", 0, 0)
            for record in batch
            if record.value
        ]
        values = [b"not a command", b"", None, real[: len(real) // 2], b"\x7f" + real[1:]]
        return [await storage.log.append("commands", 0, value, b"key") for value in values]

    offsets = with_storage(gate, send_unreadable)
    assert orgs[0].call(SMALL).status_code == 200
    assert gate.metric("worker", "holdgate_commands_dropped_total", cause="unreadable") == len(offsets)
    for offset, line in zip(offsets, worker_lines(gate, "command_set_aside"), strict=True):
        assert f'"offset": {offset}' in line and "not a command" not in line
    assert gate.is_ready("worker")


@pytest.mark.long
def test_a_gap_in_the_events_stops_that_partition_and_no_other(gate, orgs):
    async def skip_a_record(storage):
        last = [link async for link in Chain("events", 0).read(storage.log)][-1]
        missing = last.cursor.sequence + 1
        value = frame(last.cursor._replace(sequence=missing), last.kinds, last.payload)
        offset = await storage.log.append("events", 0, value)
        return f"events partition 0 is stopped at offset {offset}: a gap: record {missing} is missing"

    message = with_storage(gate, skip_a_record)

    def says_so(role):
        return message in gate.http.get(f"{gate.url(role)}/readyz").text

    assert_refused(orgs[0].call(SMALL), 503)
    eventually(lambda: says_so("worker"), "/readyz to name the gap")
    (line,) = worker_lines(gate, "partition_stopped")
    assert message in line
    assert message in gate.api("GET", "/approvals", orgs[0].operator, expect=503).text

    assert gate.is_ready("api")
    assert orgs[1].call(SMALL).status_code == 200
    approval, waiting = orgs[1].hold()
    orgs[1].decide(approval, "approve")
    assert waiting.result().status_code == 200
    assert any(row["id"] == approval["id"] for row in orgs[1].audit(3))
