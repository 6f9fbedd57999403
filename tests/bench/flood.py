"""A quiet org's latency, alone and while another floods the same proxy far past --max-org-rate.

The flood comes from a process of its own, and retries each 429 at once. The two states take turns.
"""

import json
import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

import uvloop

from tests.bench.client import Agent
from tests.bench.processes import agent_of, broker, server
from tests.bench.report import Report, latency, read_options
from tests.bench.workload import JSON, policy
from tests.support.gate import Gate

_LEAD_S = 0.5
"""The flood starts this much earlier, and so has spent its burst."""


@dataclass
class Flooder(Agent):
    statuses: Counter = field(default_factory=Counter)

    def check(self, reply, response):
        self.statuses[response.status] += 1
        if response.status == 429:
            assert "requests a second" in json.loads(response.body)["detail"], response.body
        else:
            super().check(reply, response)


def flood(flooder, seconds, clients):
    """Gives how many of each status came a second. The last refusals come after the flood's end."""
    responses, rate = uvloop.run(flooder.back_to_back(JSON, seconds, clients))
    return Counter({status: count * rate / len(responses) for status, count in flooder.statuses.items()})


def measure(gate, pool, options):
    quiet = agent_of(gate, gate.new_org(policy()))
    flooder = Flooder(gate.ports["llmproxy"], [gate.new_org(policy()).agent])
    alone, flooded, statuses, flood_s = [], [], Counter(), options.seconds + 2 * _LEAD_S
    pool.submit(flood, flooder, options.seconds, options.clients).result()  # warms both ends
    for _ in range(options.rounds):
        alone += uvloop.run(quiet.paced(JSON, options.seconds, options.org_rate / 2))
        flooding = pool.submit(flood, flooder, flood_s, options.clients)
        time.sleep(_LEAD_S)
        flooded += uvloop.run(quiet.paced(JSON, options.seconds, options.org_rate / 2))
        statuses += flooding.result()
    assert statuses[429], "the flood was never refused"
    rates = {f"{status}s_a_second": rate / options.rounds for status, rate in statuses.items()}
    return latency(alone), latency(flooded), rates


def main():
    options = read_options(
        __doc__,
        ("embedded", "kafka"),
        rounds=(3, 1),
        seconds=(2.5, 1.0),
        clients=(512, 64),
        org_rate=(200, 20),
    )
    report = Report("flood", options)
    for log in options.only:
        with ExitStack() as stack:
            pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            model = stack.enter_context(server("upstream"))
            kafka = stack.enter_context(broker(options)).bootstrap if log == "kafka" else None
            gate = stack.enter_context(Gate(model, kafka, max_org_rate=options.org_rate))
            alone, flooded, rates = measure(gate, pool, options)
        report.note(f"{log}, quiet org alone, ms", alone)
        report.note(f"{log}, quiet org during the flood, ms", flooded)
        report.note(f"{log}, flooding org", rates)
        for rank in ("p50", "p99"):
            report.target(
                f"{log}, quiet org's {rank}, times its usual", flooded[rank] / alone[rank], at_most=2
            )
    report.finish()


if __name__ == "__main__":
    main()
