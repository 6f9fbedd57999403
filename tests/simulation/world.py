"""One run: traffic under faults, then calm, with a record of everything that the clients saw."""

import asyncio
import random
from contextlib import suppress
from unittest import mock

from holdgate.schemas.commands import Inspect, Resolve
from holdgate.schemas.control import ClusterCreated, PolicyWritten, Scope
from holdgate.schemas.findings import Findings, pack_findings
from holdgate.schemas.grants import GrantWish
from holdgate.schemas.verdicts import Agent
from holdgate.streams import writer
from holdgate.streams.clock import new_id
from holdgate.streams.control import Control
from holdgate.streams.decider import Decider
from holdgate.streams.log.interface import LogUnavailableError
from holdgate.streams.sealing import Keyring
from holdgate.streams.sender import Sender
from tests.simulation.machinery import Faults, FaultyLog, Network, VirtualLoop, true_time_ms
from tests.support.engine import call, stored
from tests.support.org import policy_of

MARKER = "m4rk3r-in-arguments"
ORGS = ("acme", "globex", "initech")
PARTITIONS = 2
GRANT_USES = 3


def policy(limit):
    return policy_of(
        {"tool": "transfer", "arg_gt": {"amount": 9000}, "verdict": "ask", "approvals": 2},
        {"tool": "transfer", "arg_gt": {"amount": limit}, "verdict": "ask"},
        {"tool": "delete", "verdict": "reject"},
    )


class Process:
    """Has its own clock and its own view of control and keys."""

    def __init__(self, world, skew_ms):
        self.clock = lambda: true_time_ms() + skew_ms
        self.control = Control(world.log, {})
        self.keyring = Keyring(world.log, lambda: [bytes(32)], self.clock)

    async def load(self):
        while True:
            with suppress(LogUnavailableError):
                await self.control.sync()
                await self.keyring.sync()
                return self


class World:
    def __init__(self, seed, seconds):
        self.draw = random.Random(seed)
        self.faults = Faults(self.draw)
        self.log = FaultyLog(self.faults, PARTITIONS)
        self.network = Network(self.faults)
        self.told = []
        """(org, request id, status, how many records its partition had at that moment)."""
        self.decisions = []
        """(command, its reply's status)."""
        self.probes = []
        self.workers = {}
        self._seconds = seconds
        self._clients = set()

    async def run(self):
        self.admin = Process(self, 0)
        await self.admin.keyring.make_lasting_keys()
        await self.admin.control.write("sim", lambda _: [ClusterCreated(partitions=PARTITIONS)])
        for org in ORGS:
            await self._write_policy(org)
        senders = [await self._sender(name) for name in ("proxy-1", "proxy-2", "api-1", "api-2")]
        self._proxies, self._apis = senders[:2], senders[2:]
        for partition in range(PARTITIONS):
            await self._start_worker(partition, 0)

        self.faults.active = True
        loop = asyncio.get_running_loop()
        while loop.time() < self._seconds:
            await asyncio.sleep(self.draw.expovariate(8))
            self._spawn(self._request(self.draw.choice(ORGS)))
            if self.draw.random() < 0.04:
                self._spawn(self._upset())
        self.faults.active = False
        await asyncio.sleep(10)
        for partition in range(PARTITIONS):  # the group settles on one owner, whose clock is sound
            deciders = self.network.deciders[partition]
            while len(deciders) > 1 or (deciders and "clock" in deciders[0].trouble):
                self._crash(partition, deciders[0])
            if not deciders:
                await self._start_worker(partition, 0)
        await asyncio.sleep(45)
        self.probes = [await self._request(org, call("search")) for org in ORGS]
        await asyncio.sleep(1)
        self.waiting_clients = [task for task in self._clients if not task.done()]
        for task in [*self._clients, *(task for task, _ in self.workers.values())]:
            if task.done() and not task.cancelled():
                task.result()

    def _spawn(self, work):
        self._clients.add(asyncio.create_task(work))

    async def _sender(self, name):
        process = await Process(self, self.draw.randint(-1500, 1500)).load()
        sender = Sender(self.network.mail(name), process.control, process.keyring, clock=process.clock)
        self.workers[name] = (asyncio.create_task(sender.run()), None)
        return process, sender

    async def _start_worker(self, partition, skew_ms):
        process = await Process(self, skew_ms).load()
        decider = Decider(
            partition, self.log, process.control, process.keyring, self.network.reply, process.clock
        )

        async def tick():
            while True:
                await asyncio.sleep(0.1)
                decider.tick()

        self.workers[decider] = (asyncio.create_task(decider.run()), asyncio.create_task(tick()))
        self.network.deciders[partition].append(decider)

    def _crash(self, partition, decider):
        self.network.deciders[partition].remove(decider)
        for task in self.workers.pop(decider):
            if task.done():
                task.result()
            task.cancel()

    async def _upset(self):
        partition, kind = self.draw.randrange(PARTITIONS), self.draw.random()
        deciders = self.network.deciders[partition]
        if kind < 0.2:
            with suppress(LogUnavailableError):
                await self._write_policy(self.draw.choice(ORGS))
            return
        if deciders and (kind < 0.6 or len(deciders) > 1):
            self._crash(partition, self.draw.choice(deciders))
        if self.faults.active:
            await self._start_worker(partition, 3_600_000 if kind > 0.92 else self.draw.randint(-1500, 1500))

    async def _write_policy(self, org):
        written = PolicyWritten(scope=Scope(org=org), document=stored(policy(self.draw.choice((3000, 5000)))))
        await self.admin.control.write("sim", lambda directory: [*directory.ensure_org(org), written])

    def _tell(self, org, reply):
        partition = self.admin.control.directory.orgs[org]
        self.told.append((org, reply.id, reply.status, len(self.log.records["events", partition])))
        return reply.status

    async def _request(self, org, made=None):
        (process, sender), id = self.draw.choice(self._proxies), new_id()
        tool = "delete" if self.draw.random() < 0.05 else "transfer"
        packed = pack_findings(
            Findings([made or call(tool, amount=self.draw.randrange(10_000), memo=MARKER)])
        )
        try:
            fields = {
                "sealed": await process.keyring.seal(org, id, packed),
                "digest": process.keyring.digest(id, packed),
            }
            fields |= {
                "agent": Agent(org=org, name="bot"),
                "source": "chat",
                "timeout_ms": 8000,
                "hold_quota": 12,
            }
            reply = await sender.ask(Inspect(id=id, org=org, not_after=sender.not_after(), **fields))
        except LogUnavailableError:
            return "unavailable"
        if reply.status != "pending":
            return self._tell(org, reply)
        for _ in range(self.draw.randrange(4)):
            self._spawn(self._decide(org if self.draw.random() < 0.9 else self.draw.choice(ORGS), id))
        outcome = sender.outcome(id)
        await asyncio.wait([outcome], timeout=self.draw.uniform(0, 8) if self.draw.random() < 0.15 else None)
        sender.release(id, "the agent is gone")
        return self._tell(org, outcome.result()) if outcome.done() else "gone"

    async def _decide(self, org, approval_id):
        await asyncio.sleep(self.draw.choice((0, 0.5, 3, 7.9)))
        _, sender = self.draw.choice(self._apis)
        wish = GrantWish(id=new_id(), duration_ms=10_000, uses=GRANT_USES, condition=b"")
        command = Resolve(
            id=new_id(),
            org=org,
            not_after=sender.not_after(),
            approval_id=approval_id,
            approve=self.draw.random() < 0.7,
            by=self.draw.choice(("olga", "omar", "opal")),
            grant=wish if self.draw.random() < 0.1 else None,
        )
        with suppress(LogUnavailableError):
            self.decisions.append((command, (await sender.ask(command)).status))


def simulate(seed, check, seconds=40):
    """Runs a world and then `await check(world)`. A seed always gives the same run."""
    world = World(seed, seconds)

    async def run():
        await world.run()
        return await check(world)

    with (
        mock.patch("os.urandom", random.Random(seed).randbytes),
        mock.patch.object(writer, "_SNAPSHOT_EVENTS", 40),
        mock.patch("holdgate.streams.decider.logger"),
        mock.patch("holdgate.streams.batching._BATCH_S", float("inf")),
        asyncio.Runner(loop_factory=VirtualLoop) as runner,
    ):
        return runner.run(run())
