"""Latency that the gate adds, and requests a second, beside a direct call to the same model.

Targets take turns within each round, so that a noisy moment costs them all alike. Every response
is checked. The load, the model, the servers and the broker share this machine's cores.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import statistics
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import aiohttp
import uvloop
from rich.console import Console
from rich.table import Table

from holdgate.infra.demo.model import scripted_model
from holdgate.infra.demo.responses import ROUTES, build_request, build_response
from holdgate.infra.demo.run import SCRIPT
from holdgate.infra.kafka.broker import Broker
from tests.support.gate import Gate
from tests.support.org import PAYMENTS, bearer

ALLOWED_PROMPT, _, FORBIDDEN_PROMPT = SCRIPT


@dataclass
class Target:
    name: str
    url: str
    key: str
    governed: bool = False
    latencies_ms: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)


class Load:
    def __init__(self, http, options):
        self.http = http
        self.options = options
        self.expected = build_response(options.format, SCRIPT[ALLOWED_PROMPT], options.stream)
        self.bodies = {
            prompt: json.dumps(build_request(options.format, prompt, options.stream)) for prompt in SCRIPT
        }

    async def post(self, target, prompt):
        url = target.url + ROUTES[self.options.format]
        headers = bearer(target.key) | {"content-type": "application/json"}
        async with self.http.post(url, data=self.bodies[prompt], headers=headers) as response:
            return response.status, await response.read()

    async def call(self, target):
        status, body = await self.post(target, ALLOWED_PROMPT)
        assert (status, body) == (200, self.expected), f"{target.name}: {status} {body[:300]}"

    async def warm_up(self, target):
        status, _ = await self.post(target, FORBIDDEN_PROMPT)
        assert status == (403 if target.governed else 200), f"{target.name}: a forbidden call got {status}"
        await self.rate(target)

    async def latency_ms(self, target):
        start = time.perf_counter()
        await self.call(target)
        return (time.perf_counter() - start) * 1000

    async def rate(self, target):
        start = time.perf_counter()

        async def client():
            count = 0
            while time.perf_counter() - start < self.options.seconds:
                await self.call(target)
                count += 1
            return count

        counts = await asyncio.gather(*(client() for _ in range(self.options.clients)))
        return sum(counts) / (time.perf_counter() - start)


async def measure(targets, options):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        load = Load(http, options)
        for target in targets:
            await load.warm_up(target)
        for _ in range(options.rounds):
            for _ in range(options.calls):
                for target in targets:
                    target.latencies_ms.append(await load.latency_ms(target))
            for target in targets:
                target.rates.append(await load.rate(target))


def report(targets, options):
    title = f"{options.format} {'SSE' if options.stream else 'JSON'}, {os.cpu_count()} cores"
    caption = f"Latency in ms, one call at a time. Rate with {options.clients} clients: median and range."
    columns = ("", "p50", "p99", "added p50", "requests/s", "of direct")
    table = Table(*columns, title=title, caption=caption, box=None)
    direct = targets[0]
    for target in targets:
        median, rate = statistics.median(target.latencies_ms), statistics.median(target.rates)
        table.add_row(
            target.name,
            f"{median:.2f}",
            f"{statistics.quantiles(target.latencies_ms, n=100, method='inclusive')[-1]:.2f}",
            f"{median - statistics.median(direct.latencies_ms):.2f}",
            f"{rate:.0f} ({min(target.rates):.0f}-{max(target.rates):.0f})",
            f"{rate / statistics.median(direct.rates):.0%}",
        )
    Console().print(table)


def serve_model(urls):
    async def serve():
        async with scripted_model(SCRIPT) as url:
            urls.put(url)
            await asyncio.Event().wait()

    uvloop.run(serve())


@contextmanager
def model_process():
    urls = multiprocessing.Queue()
    process = multiprocessing.Process(target=serve_model, args=(urls,))
    process.start()
    try:
        yield SimpleNamespace(url=urls.get(timeout=60))
    finally:
        process.kill()
        process.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=ROUTES, default="chat")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=100, help="timed one at a time, in each round")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=2, help="of full load, in each round")
    options = parser.parse_args()
    with ExitStack() as stack:
        model = stack.enter_context(model_process())
        kafka = (
            os.environ.get("HOLDGATE_TEST_KAFKA") or stack.enter_context(Broker(quick_start=False)).bootstrap
        )
        targets = [Target("direct", model.url, "dummy")]
        for name, log in (("embedded", None), ("Kafka", kafka)):
            gate = stack.enter_context(Gate(model, log))
            targets.append(Target(f"{name}, ungoverned", gate.proxy_url, gate.new_org().agent))
            targets.append(Target(f"{name}, allowed", gate.proxy_url, gate.new_org(PAYMENTS).agent, True))
        uvloop.run(measure(targets, options))
    report(targets, options)


if __name__ == "__main__":
    main()
