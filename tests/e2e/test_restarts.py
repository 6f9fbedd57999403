"""Processes that stop, die and come back."""

import signal

import pytest

from tests.support.gate import Gate
from tests.support.org import FORBIDDEN, PAYMENTS, SMALL
from tests.support.problems import assert_refused
from tests.support.provider import SHAPES
from tests.support.sdk import Sdk
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def gate(provider, log):
    with Gate(provider, log) as gate:
        yield gate


@pytest.mark.long
def test_a_crash_loses_nothing_and_abandons_open_holds(gate, org):
    decided, answered = org.hold()
    org.decide(decided, "deny", reason="no")
    answered.result()
    left_open, cut_off = org.hold()
    admin_token = gate.admin_token
    gate.kill()
    assert cut_off.exception() is not None
    gate.start()

    assert gate.admin_token == admin_token
    assert_refused(org.call(FORBIDDEN), 403, "agents may not delete")
    assert org.call(SMALL).status_code == 200
    (stored,) = org.approvals(status="denied")
    assert (stored["id"], stored["calls"]) == (decided["id"], decided["calls"])
    org.decide(decided, "approve", expect=409)
    eventually(lambda: org.status(left_open) == "abandoned", "the dead proxy's lease to lapse", 60)


@pytest.mark.long
def test_a_stop_signal_leaves_holds_open_and_a_policy_without_its_plug_in_is_a_503(gate, org, tmp_path):
    """One test, because each needs a restart."""
    approval, waiting = org.hold()
    proxy = "llmproxy" if gate.kafka else "up"
    assert gate.stop(proxy, stop_signal=signal.SIGINT) == {proxy: 0}
    assert_refused(waiting.result(), 503)
    assert set(gate.stop().values()) == {0}

    install_plug_in(tmp_path)
    gate.variables["PYTHONPATH"] = str(tmp_path)
    gate.start()
    assert org.status(approval) == "pending"
    extended = gate.new_org({"inspectors": [{"name": "own", "type": "lenient"}]})
    assert extended.call(SMALL).status_code == 200
    gate.stop()

    del gate.variables["PYTHONPATH"]
    gate.start()
    with Sdk(extended) as sdk:
        for shape in SHAPES:
            assert "policy" in assert_refused(sdk.call(shape, SMALL, max_retries=0), 503)["detail"]
    assert org.call(SMALL).status_code == 200
    extended.set_policy(PAYMENTS)
    assert extended.call(SMALL).status_code == 200


def install_plug_in(folder):
    (folder / "lenient.py").write_text("def build(config):\n    return lambda call: 'allow'\n")
    metadata = folder / "lenient-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lenient\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[holdgate.inspectors]\nlenient = lenient:build\n")
