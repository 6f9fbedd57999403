"""Ten thousand open holds on one proxy, on Kafka with a process for each role.

Another org's steady traffic is timed with and without them, in turn. While they are open, some more are
approved one at a time, each timed from sending the approval to the agent's having its response.
"""

import asyncio
import gc
import resource
import time

import uvloop
from prometheus_client.parser import text_string_to_metric_families

from tests.bench.client import connections, post
from tests.bench.processes import agent_of, audited_calls, broker, megabytes, processes_of, server
from tests.bench.report import Report, latency, read_options
from tests.bench.workload import JSON, Reply, policy
from tests.support.gate import Gate
from tests.support.waiting import eventually

_OTHER_RATE = 100
_OPENED_AT_ONCE = 500
"""Well under --max-org-requests, which counts a request until it is held."""


def wait_for_holds(gate, count):
    def held():
        metrics = text_string_to_metric_families(gate.http.get(f"{gate.proxy_url}/metrics").text)
        return next(metric.samples[0].value for metric in metrics if metric.name == "holdgate_proxy_holds")

    eventually(lambda: held() == count, f"{count} open holds", 60)


async def open_holds(org, connect, count):
    """Gives each one's future response, by its customer."""
    agent, held = agent_of(org.gate, org), {}
    for number in range(count):
        reply = Reply("held", number=number)
        held[reply.call().arguments["customer"]] = reply, (await connect()).send(next(agent.requests(reply)))
        if len(held) % _OPENED_AT_ONCE == 0 or len(held) == count:
            await asyncio.to_thread(wait_for_holds, org.gate, len(held))
    return held


async def release_ms(org, held, count):
    agent, times = agent_of(org.gate, org), []
    async with connections(org.gate.ports["api"]) as connect:
        api = await connect()
        for approval in org.approvals(status="pending", limit=count):
            reply, answer = held.pop(approval["calls"][0]["arguments"]["customer"])
            assert not answer.done(), f"answered before its approval: {answer.result()}"
            start = time.perf_counter()
            decided = await api.send(post(f"/api/v1/approvals/{approval['id']}/approve", org.operator))
            assert decided.status == 200, decided
            response = await asyncio.wait_for(answer, 30)
            agent.check(reply, response)
            times.append((response.ended - start) * 1000)
    assert len(times) == count
    return times


async def measure(gate, options):
    holding, other = gate.new_org(policy()), gate.new_org(policy())
    agent, proxy = agent_of(gate, other), processes_of(gate, "llmproxy")
    samples = {
        "other traffic ms, no holds": [],
        "other traffic ms, holds open": [],
        "approval to release ms": [],
    }
    without, beside, releases = samples.values()
    await agent.back_to_back(JSON, options.seconds, clients=4)
    memory = {"before": megabytes(proxy), "holds_open": 0}

    async def other_traffic():
        audited_calls(other)  # lets the projector finish with what came before
        return await agent.paced(JSON, options.seconds, _OTHER_RATE)

    for _ in range(options.rounds):
        without += await other_traffic()
        async with connections(gate.ports["llmproxy"]) as connect:
            held = await open_holds(holding, connect, options.holds + options.approvals)
            beside += await other_traffic()
            releases += await release_ms(holding, held, options.approvals)
            memory["holds_open"] = max(memory["holds_open"], megabytes(proxy))
            assert not any(answer.done() for _, answer in held.values()), "a hold ended by itself"
        await asyncio.to_thread(wait_for_holds, gate, 0)
        eventually(lambda: not holding.approvals(status="pending", limit=1), "the holds to be abandoned", 60)
    return samples, memory


def main():
    options = read_options(
        __doc__, holds=(10_000, 200), approvals=(200, 10), rounds=(2, 1), seconds=(4.0, 0.5)
    )
    report, count = Report("holds", options), options.holds + options.approvals
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= most_files < count + 1000:
        raise SystemExit(f"{count} holds need {count + 1000} open files, and `ulimit -Hn` is {most_files}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (count + 1000, most_files))
    gc.disable()  # our own pauses, over so many connections, would be charged to the proxy
    flags = {"max_holds": count, "max_org_holds": count, "rejoin_window": "1s"}
    with server("upstream") as model, broker(options) as kafka, Gate(model, kafka.bootstrap, **flags) as gate:
        samples, memory = uvloop.run(measure(gate, options))
    report.note("proxy MB", memory)
    for name, times in samples.items():
        report.note(name, latency(times))
    without, beside, releases = (report.figures[name]["p99"] for name in samples)
    report.target(f"proxy's MB with {options.holds:,} holds", memory["holds_open"], at_most=500)
    report.target("other traffic's p99, times its usual", beside / without, at_most=2)
    report.target("approval to release, p99 in ms", releases, at_most=50)
    report.finish()


if __name__ == "__main__":
    main()
