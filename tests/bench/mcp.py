"""A governed MCP call through Holdgate, beside the same call through ContextForge and a direct one.

Holdgate has 100 rules, pinned tools, sealing, durability and the audit on. ContextForge has no plug-in, and
keeps its catalogue in SQLite. The systems take turns within each round, and share this machine's cores with
the load, the server and the broker.
"""

import json
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count

import httpx
import uvloop

from holdgate.infra.kafka.ports import free_port
from tests.bench.client import Agent
from tests.bench.mcp_server import DONE
from tests.bench.processes import ROOT, audited_calls, broker, child, server, wait_listening
from tests.bench.report import Report, latency, read_options
from tests.bench.workload import policy
from tests.support.gate import Gate, clean_environment
from tests.support.org import FORBIDDEN, SMALL, bearer
from tests.support.waiting import eventually

PEER = ROOT / "build" / "mcp-peer" / "bin"
CONNECTIONS = (8, 32)
"""Each system is credited with the better of its rates."""
_SECRET = "Dummy-secret-0123456789-abcdefghijklmnopqrstuvwxyz!"
_PEER_SETTINGS = {
    **dict.fromkeys(("JWT_SECRET_KEY", "AUTH_ENCRYPTION_SECRET", "BASIC_AUTH_PASSWORD"), _SECRET),
    **dict.fromkeys(("PLATFORM_ADMIN_PASSWORD", "DEFAULT_USER_PASSWORD"), _SECRET),
    "SSRF_ALLOW_LOCALHOST": "true",
    "CACHE_TYPE": "memory",
    "RATE_LIMITING_ENABLED": "false",
    "MCPGATEWAY_CATALOG_ENABLED": "false",
}


@dataclass
class Caller(Agent):
    path: str = "/mcp"
    tool: str = SMALL.name

    def requests(self, call):
        for id in count(1):
            params = {"name": self.tool if call is SMALL else call.name, "arguments": call.arguments}
            body = json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
            yield (
                f"POST {self.path} HTTP/1.1\r\nhost: 127.0.0.1:{self.port}\r\nauthorization: Bearer {self.keys[0]}\r\n"
                "accept: application/json, text/event-stream\r\nmcp-protocol-version: 2025-11-25\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"
            ).encode()

    def check(self, _, response):
        assert response.status == 200 and DONE.encode() in response.body, (
            response.status,
            response.body[:400],
        )

    def tools(self):
        listed = httpx.post(
            f"http://127.0.0.1:{self.port}{self.path}",
            json={"jsonrpc": "2.0", "id": 0, "method": "tools/list"},
            headers=bearer(self.keys[0]) | {"accept": "application/json, text/event-stream"},
            trust_env=False,
            timeout=60,
        )
        return [tool["name"] for tool in listed.json()["result"]["tools"]]


@contextmanager
def contextforge(server_url, workers):
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        making = [
            "-m",
            "mcpgateway.utils.create_jwt_token",
            "--username",
            "admin@example.com",
            "--exp",
            "600",
            "--admin",
        ]
        environment = clean_environment(home, **_PEER_SETTINGS)
        token = subprocess.check_output(
            [PEER / "python", *making], env=environment, cwd=home, stderr=subprocess.DEVNULL, text=True
        ).split()[-1]
    flags = [
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--no-access-log",
        "--workers",
        workers,
        "--timeout-worker-healthcheck",
        600,
    ]
    with child([PEER / "mcpgateway", *flags], **_PEER_SETTINGS) as process:
        wait_listening(process, port)
        added = httpx.post(
            f"http://127.0.0.1:{port}/gateways",
            json={"name": "bank", "url": server_url, "transport": "STREAMABLEHTTP"},
            headers=bearer(token),
            trust_env=False,
            timeout=300,
        )
        assert added.is_success, added.text
        caller = Caller(port, [token], path="/mcp/")
        (caller.tool,) = caller.tools()
        yield caller


def governed(gate, server_url):
    org = gate.new_org(policy())
    gate.api("POST", "/mcp", json={"name": "bank", "url": server_url, "org": org.name}, expect=201)
    gate.settle()
    caller = Caller(gate.ports["llmproxy"], [org.agent], path="/mcp/bank")
    assert caller.tools() == [SMALL.name]
    assert b"Holdgate did not run" in uvloop.run(caller.once(FORBIDDEN)).body
    return caller, org


def measure(callers, options):
    times, rates = defaultdict(list), defaultdict(list)
    for name, caller in callers.items():  # the JVM compiles what is called often
        uvloop.run(caller.back_to_back(SMALL, options.seconds * (4 if "kafka" in name else 1), clients=4))
    for _ in range(options.rounds):
        for name, caller in callers.items():
            time.sleep(options.seconds / 2)  # for the last system's audit to catch up
            responses, _ = uvloop.run(caller.back_to_back(SMALL, options.seconds))
            times[name] += [response.ms for response in responses]
            for clients in CONNECTIONS:
                rates[name, clients].append(
                    uvloop.run(caller.back_to_back(SMALL, options.seconds, clients))[1]
                )
    return {
        name: latency(times[name])
        | {"calls_a_second": max(statistics.median(rates[name, n]) for n in CONNECTIONS)}
        for name in callers
    }


def main():
    options = read_options(
        __doc__,
        ("embedded", "kafka-up", "kafka-split"),
        rounds=(3, 1),
        seconds=(3.0, 0.3),
        peer_workers=(2, 1),
    )
    report, orgs = Report("mcp", options), {}
    with ExitStack() as stack:
        bank = stack.enter_context(server("mcp_server"))
        url, callers = f"{bank.url}/mcp", {"direct": Caller(bank.port, ["dummy"])}
        callers["contextforge"] = stack.enter_context(contextforge(url, options.peer_workers))
        kafka = stack.enter_context(broker(options)).bootstrap if set(options.only) != {"embedded"} else None
        for name in options.only:
            layout = {"kafka-up": {"roles": ("up",), "partitions": 2}}.get(name, {})
            gate = stack.enter_context(Gate(bank, None if name == "embedded" else kafka, **layout))
            callers[name], orgs[name] = governed(gate, url)
        figures = measure(callers, options)
        for name, org in orgs.items():
            eventually(
                lambda org=org, name=name: audited_calls(org) == callers[name].calls,
                "every call in the audit",
            )
    for name, each in figures.items():
        report.note(name, each | {"added_ms": each["p50"] - figures["direct"]["p50"]})
    peer = report.figures["contextforge"]
    for name in orgs:
        own = report.figures[name]
        report.target(
            f"{name}: added latency, as a share of ContextForge's",
            own["added_ms"] / peer["added_ms"],
            at_most=0.2,
        )
        report.target(
            f"{name}: calls a second, in times ContextForge's",
            own["calls_a_second"] / peer["calls_a_second"],
            at_least=5,
        )
    report.finish()


if __name__ == "__main__":
    main()
