"""What touches every org, and so needs a gate of its own."""

import json
import select
import subprocess

import pytest

from holdgate.infra.demo.server import HOLDGATE
from tests.support.gate import Gate, clean_environment
from tests.support.org import EMAIL, FORBIDDEN, PAYMENTS, bearer, policy_of
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def gate(provider):
    with Gate(provider) as gate:
        yield gate


def test_the_platforms_baseline_and_lock(gate):
    org = gate.new_org()
    gate.api("PUT", "/policy", org.admin, 403, json=PAYMENTS)
    gate.api("PUT", "/policy?baseline=true", expect=200, json=PAYMENTS)
    gate.api(
        "PUT",
        f"/policy?org={org.name}&lock=true",
        org.admin,
        200,
        json=policy_of({"tool": "send_*", "verdict": "deny"}),
    )
    assert [org.call(call).status_code for call in (FORBIDDEN, EMAIL)] == [403, 403]
    gate.api("PUT", "/policy?lock=true", expect=200, json=PAYMENTS)
    assert [org.call(call).status_code for call in (FORBIDDEN, EMAIL)] == [403, 200]
    assert (
        "lock of platform" in gate.api("PUT", f"/policy?org={org.name}", org.admin, 409, json=PAYMENTS).text
    )
    gate.api("DELETE", "/policy", expect=200)


@pytest.mark.long
def test_the_stream_command_finds_the_local_server_and_misses_nothing_over_a_restart(gate):
    org = gate.new_org(policy_of(default="ask"))
    command = [*HOLDGATE, "approvals", "stream", "--json"]

    def printed_a_new_hold():
        held = gate.api("POST", "/check", org.agent, json={"tool": "a"}).json()
        return select.select([streaming.stdout], [], [], 1)[0] and held

    with subprocess.Popen(command, env=clean_environment(gate.home), stdout=subprocess.PIPE) as streaming:
        try:
            with gate.http.stream(
                "GET", f"{gate.api_url}/api/v1/approvals/stream", headers=bearer(org.operator)
            ) as idle:
                assert ": heartbeat" in idle.iter_lines()
            first = eventually(printed_a_new_hold, "the command to connect")
            assert first["id"] in (json.loads(line)["id"] for line in streaming.stdout)
            gate.kill()
            gate.start()
            org.decide(first, "deny")
            assert (
                json.loads(streaming.stdout.readline()).items()
                >= {"event": "denied", "id": first["id"]}.items()
            )
        finally:
            streaming.kill()


@pytest.mark.long
def test_until_the_log_answers_calls_get_503_and_then_the_server_gives_up(provider):
    gate = Gate(provider, "127.0.0.1:1", roles=("llmproxy",), startup_timeout="5s")
    try:
        gate.start(wait=False)
        eventually(lambda: "waiting_for_log" in gate.logs(), "the first attempt", 60)
        refused = gate.http.post(f"{gate.proxy_url}/v1/messages")
        assert (refused.status_code, refused.json()["detail"][:27]) == (503, "policies are not yet loaded")
        assert gate.processes["llmproxy"].wait(30) == 1
        assert "holdgate: cannot reach Kafka at 127.0.0.1:1" in gate.logs()
    finally:
        gate.close()
