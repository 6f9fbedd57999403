"""Under kills and racing repeats, no approved call runs twice, and no refused one at all."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

import httpx
import pytest

from tests.support.gate import Gate
from tests.support.mcp import POLICY, HttpClient, Server, status_of
from tests.support.provider import Provider
from tests.support.waiting import eventually, in_background

PROXIES = ("llmproxy", "llmproxy-2")
CLIENTS = 6


@pytest.mark.long
def test_a_hold_outlives_its_proxy_and_its_worker(kafka):
    roles = ("worker", "api", *PROXIES)
    with Provider() as provider, Server() as server, Gate(provider, kafka, roles=roles) as gate:
        server.add_to(org := gate.new_org(POLICY))
        HttpClient(org).ask("tools/list")
        approval, _, _ = HttpClient(org, modern=True).hold()
        gate.kill("llmproxy", "worker")
        gate.start("worker")
        eventually(lambda: org.decide(approval, "approve", expect=None).is_success, "a worker to take over")
        assert server.calls == []
        other = HttpClient(org, modern=True, proxy="llmproxy-2")
        assert status_of(other.call("pay")) == "ran" and len(server.calls) == 1
        assert status_of(other.call("never-listed")) == "refused"


@pytest.mark.long
def test_a_client_that_hangs_up_before_the_decision_has_nothing_run(kafka):
    with Provider() as provider, Server() as server, Gate(provider, kafka) as gate:
        server.add_to(org := gate.new_org(POLICY))
        client = HttpClient(org, modern=True)
        client.call("purge")
        gate.processes["worker"].send_signal(signal.SIGSTOP)
        with client.calling("look"):
            time.sleep(0.3)
        time.sleep(0.3)
        gate.processes["worker"].send_signal(signal.SIGCONT)
        eventually(lambda: org.audit(1, tool="look")[0]["execution"] == "failed", "the report")
        assert server.calls == []


@pytest.mark.long
@pytest.mark.timeout(400)
def test_racing_repeats_under_kills(kafka):
    chance, stopping = random.Random(int(os.environ.get("HOLDGATE_SEED", 1))), threading.Event()
    roles, flags = ("worker", "api", *PROXIES), {"mcp_wait": "300ms", "rejoin_window": "0s"}
    with Provider() as provider, Server() as server, Gate(provider, kafka, roles=roles, **flags) as gate:
        server.add_to(org := gate.new_org(POLICY))
        decided, heard, current = {}, Counter(), [0]

        def keep_calling(number):
            client = HttpClient(org, proxy=PROXIES[number % 2], modern=number >= 4)
            while not stopping.wait(0.01):
                with suppress(httpx.TransportError, ValueError, KeyError):  # a proxy is dead, or starting
                    heard[status_of(client.call("pay", {"n": current[0] - number % 3}))] += 1
                    client.call("purge")

        def keep_deciding():
            """Each call is decided once. If it is asked about again, it is denied."""
            while not stopping.wait(0.05):
                for approval in org.approvals(status="pending"):
                    n = approval["calls"][0]["arguments"]["n"]
                    is_first = decided.setdefault(n, approval["id"]) == approval["id"]
                    org.decide(approval, "approve" if is_first and n % 4 else "deny", expect=None)
                    current[0] += is_first and n == current[0]

        threads = [in_background(keep_deciding), *(in_background(keep_calling, n) for n in range(CLIENTS))]
        try:
            for victim in (*PROXIES, "worker") * 3:
                goal = len(server.calls) + 10
                eventually(lambda goal=goal: len(server.calls) >= goal, "calls to run", 90)
                time.sleep(chance.random() / 2)
                gate.kill(victim)
                gate.start(victim)
        finally:
            stopping.set()
        for thread in threads:
            thread.result(120)

        runs = Counter(call["arguments"].get("n") for call in server.calls)
        approved = {n for n, id in decided.items() if org.status({"id": id}) == "approved"}
        print(f"{len(approved)} approved, {len(runs)} ran, and clients heard {dict(heard)}")
        assert set(runs.values()) == {1} and runs.keys() <= approved
        assert heard["denied"] and heard["refused"]
