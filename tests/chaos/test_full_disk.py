"""The embedded log with no room: on a small tmpfs where mounting is allowed, or else under a file size limit."""

import os
import resource
import subprocess
from contextlib import contextmanager

import pytest

from holdgate.schemas.events import Final
from tests.chaos.evidence import logged_events
from tests.support.gate import Gate
from tests.support.org import FORBIDDEN, LARGE, PAYMENTS, SMALL
from tests.support.problems import assert_refused
from tests.support.provider import SHAPES
from tests.support.streaming import assert_streams_through
from tests.support.waiting import eventually, in_background


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], capture_output=True)
    yield folder
    if folder.is_mount():
        subprocess.run(["umount", folder], check=True)


@pytest.fixture(scope="module")
def gate(provider, disk):
    gate = Gate(provider, command_timeout="3s")
    gate.data_dir = gate.log_flags["data_dir"] = disk / "data"
    with gate:
        yield gate


@contextmanager
def filled(disk):
    with (disk / "ballast").open("wb", buffering=0) as ballast, pytest.raises(OSError, match="No space left"):
        while True:
            ballast.write(bytes(1 << 20))
    try:
        yield
    finally:
        os.remove(ballast.name)


@contextmanager
def no_file_may_grow(gate):
    """Fails writes to the log, to ClickHouse and to the process's own output."""
    pid = gate.processes["up"].pid
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)


def released_id(response):
    assert response.status_code == 200, response.text
    return response.headers["x-holdgate-id"]


@pytest.mark.long
def test_nothing_falls_open_or_is_lost_and_all_resumes_when_there_is_room(gate, disk):
    org, ungoverned = gate.new_org(PAYMENTS), gate.new_org()
    before = released_id(org.call(SMALL))
    approval, waiting = org.hold()
    org.audit(2)

    with filled(disk) if disk.is_mount() else no_file_may_grow(gate):
        calls = [in_background(org.call, call) for call in (SMALL, LARGE, FORBIDDEN)]
        org.decide(approval, "approve", expect=503)
        for call in calls:
            assert_refused(call.result(), 503)
        for shape in SHAPES:
            assert_streams_through(ungoverned, shape)
        assert not waiting.done() and org.status(approval) == "pending"
        assert not gate.is_ready("up")

    gate.wait_ready()
    after = released_id(org.call(SMALL))
    org.decide(approval, "approve", expect=None)  # the first, whose outcome was unknown, may have landed
    released = {before: "allowed", released_id(waiting.result()): "approved", after: "allowed"}
    eventually(lambda: not org.approvals(status="pending"), "the refused call's hold to be abandoned", 60)

    def audit_equals_log():
        return {row["id"]: row["outcome"] for row in org.audit(len(logged))} == logged

    logged = {e.request.id: e.outcome for e in logged_events(gate, [org]) if isinstance(e, Final)}
    assert released.items() <= logged.items()
    eventually(audit_equals_log, "the audit to catch up")
    gate.kill()
    gate.start()
    assert audit_equals_log()


def test_it_becomes_ready_again_though_nobody_repeats_the_write_that_failed(gate):
    org = gate.new_org(PAYMENTS)
    with no_file_may_grow(gate):
        gate.api("POST", "/keys", json={"role": "agent", "org": org.name, "name": "late"}, expect=503)
        assert not gate.is_ready("up")
    eventually(lambda: gate.is_ready("up"), "the gate to notice the room")
    assert org.call(SMALL).status_code == 200


def test_a_warning_that_cannot_be_written_does_not_end_the_process(gate):
    org = gate.new_org(PAYMENTS)
    auditor = org.auditor

    def audit_write_fails():
        released_id(org.call(SMALL))
        with no_file_may_grow(gate):
            gate.api("GET", "/audit", auditor)  # hurries the projector, which warns of its failure
            return not gate.is_ready("up")

    eventually(audit_write_fails, "a row to be caught on its way to ClickHouse")
    gate.wait_ready()
    assert org.call(SMALL).status_code == 200
