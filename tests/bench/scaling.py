"""What ten times the history, tenants, rules or body size costs, as ratios within one run.

History is on Kafka: the worker and the API are each started on it, once the audit has caught up. Each reads
a snapshot and the 20,000 or so events after it, so their figures wander with that tail, and "does not grow" is
taken as within a quarter. The rest is the CPU that `holdgate up` spends on a request, the two sizes in turn.
"""

import asyncio
import statistics
import time

import uvloop

from holdgate.infra.server.storage import open_storage
from holdgate.infra.settings import StorageSettings
from tests.bench.processes import (
    agent_of,
    audited_calls,
    broker,
    cpu_seconds,
    megabytes,
    processes_of,
    server,
)
from tests.bench.report import Report, read_options
from tests.bench.workload import JSON, Reply, policy
from tests.support.gate import Gate
from tests.support.history import History
from tests.support.waiting import eventually

FACTOR = 10
FLAT = 1.25
_ROLES = ("worker", "api")


async def write_history(gate, calls):
    settings = StorageSettings(**gate.log_flags)
    async with open_storage(settings) as storage:
        return (await History(storage, settings.master_key_path).write(calls, restarts=0)).calls


def start_up(model, kafka, calls):
    with Gate(model, kafka, roles=("api",)) as gate:
        made = asyncio.run(write_history(gate, calls))

        def audited(org):
            stats = gate.api("GET", "/audit/stats", params={"org": org})
            return stats.is_success and stats.json()["calls"] == made[org]

        eventually(lambda: all(map(audited, made)), "the audit to catch up", 300)
        gate.stop()
        figures = {}
        for role in _ROLES:
            start = time.perf_counter()
            gate.start(role)
            figures[f"{role}_start_s"] = time.perf_counter() - start
            figures[f"{role}_mb"] = megabytes(processes_of(gate, role))
            gate.kill(role)
        return figures


def history(model, options, report):
    sizes = (options.calls, options.calls * FACTOR)
    with broker(options) as kafka:
        small, large = (start_up(model, kafka.bootstrap, calls) for calls in sizes)
    for calls, figures in zip(sizes, (small, large), strict=True):
        report.note(f"history of {calls:,} calls", figures)
    for name in small:
        report.target(f"ten times the history, {name}, times", large[name] / small[name], at_most=FLAT)


def cpu_ms(orgs, reply, seconds):
    gate = orgs[0].gate
    processes = processes_of(gate)
    before = cpu_seconds(processes)
    responses, _ = uvloop.run(agent_of(gate, *orgs).back_to_back(reply, seconds, clients=8))
    used = cpu_seconds(processes) - before
    audited_calls(orgs[0])  # so that this turn's rows are not charged to the next
    return used * 1000 / len(responses)


def compare(what, size, cases, options, report):
    """Each case is the orgs that call in turn, and their reply. The first round only warms up."""
    rounds = [[cpu_ms(*case, options.seconds) for case in cases] for _ in range(options.rounds + 1)]
    small, large = map(statistics.median, zip(*rounds[1:], strict=True))
    report.note(f"CPU ms a request, by {what}", {f"at_{size}": small, f"at_{size * FACTOR}": large})
    report.target(f"ten times the {what}, CPU a request, times", large / small, at_most=FACTOR)


def tenants(model, options, report):
    with Gate(model) as few, Gate(model) as many:
        counts = {few: options.tenants, many: options.tenants * FACTOR}
        cases = [([gate.new_org(policy()) for _ in range(count)], JSON) for gate, count in counts.items()]
        compare("tenants", options.tenants, cases, options, report)
        small, large = (megabytes(processes_of(gate)) for gate in counts)
    report.target("ten times the tenants, memory, times", large / small, at_most=FACTOR)


def rules(model, options, report):
    with Gate(model) as gate:
        cases = [([gate.new_org(policy(options.rules * times))], JSON) for times in (1, FACTOR)]
        compare("rules", options.rules, cases, options, report)


def body(model, options, report):
    with Gate(model) as gate:
        org = gate.new_org(policy())
        cases = [([org], Reply("sized", number=options.bytes * times)) for times in (1, FACTOR)]
        compare("bytes of arguments", options.bytes, cases, options, report)


PARTS = {part.__name__: part for part in (history, tenants, rules, body)}


def main():
    options = read_options(
        __doc__,
        tuple(PARTS),
        calls=(8000, 100),
        tenants=(10, 1),
        rules=(100, 10),
        bytes=(100_000, 1000),
        rounds=(3, 1),
        seconds=(0.5, 0.2),
    )
    report = Report("scaling", options)
    with server("upstream") as model:
        for name in options.only:
            PARTS[name](model, options, report)
    report.finish()


if __name__ == "__main__":
    main()
