"""A world whose agents go through the real governed flow, in proxies that are killed, drained and cut off."""

import asyncio
import json
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

from holdgate.engine.holds.deliveries import DELIVERY
from holdgate.infra.demo.responses import ToolCall, build_response
from holdgate.infra.server.configs import gatekeeper_config, proxy_config
from holdgate.infra.settings import Settings
from holdgate.proxy.governed.flow import GovernedFlow
from holdgate.proxy.governed.turn import Turn
from holdgate.proxy.governed.writer import AgentWriter
from holdgate.proxy.http.exchange import AgentGoneError, Exchange
from holdgate.proxy.http.routes import route_of
from holdgate.proxy.reading import ResponseReader
from holdgate.proxy.upstream.answer import Buffered
from holdgate.schemas.commands import Watch
from holdgate.schemas.control import KeyCreated
from holdgate.schemas.events import RELEASING, Ended, Held, LaterFact
from holdgate.schemas.problems import RefusalError
from holdgate.streams.clock import new_id
from holdgate.streams.commands.gatekeeper import Gatekeeper
from holdgate.streams.commands.sender import Sender
from holdgate.streams.held.store import HeldStore
from holdgate.streams.held.sweeper import ORPHANED_MS, Sweeper
from holdgate.streams.log.interface import LogUnavailableError
from holdgate.streams.services import Services
from tests.simulation import invariants
from tests.simulation.world import MARKER, ORGS, PARTITIONS, Process, World

SETTINGS = Settings(escalation_timeout=20_000, rejoin_window=8000, hold_memory=2000)
_TRIES = 4


class Proxy:
    def __init__(self, world, process):
        self.alive = self.heard = True
        self.tasks = set()
        transport = world.network.transport(new_id())
        transport.post = lambda *message: self.alive and self.heard and world.network.send(*message)
        control, sealer = process.control, process.sealer
        sender = Sender(transport, control, process.keyring, clock=process.clock)
        self.gatekeeper = Gatekeeper(gatekeeper_config(SETTINGS), world.log, control, sealer, sender)
        # Its recorder may write a refusal twice when a reply is lost, which releases nothing.
        self.gatekeeper.refusals.record = lambda *_, **__: new_id()
        self.store = HeldStore(world.log, control.directory, sealer, process.clock)
        self.services = Services(
            world.log, control, process.keyring, sealer, sender, self.gatekeeper, self.store, mcp=None
        )
        self._config, self._model = proxy_config(SETTINGS), world
        self.flow = GovernedFlow(self._config, self.services, ResponseReader(self._config))
        self.flow._resends._clock = asyncio.get_running_loop().time
        for work in (sender.run(), self.gatekeeper.holds.run(), self.store.follow()):
            self.start(work)

    def start(self, work):
        self.tasks.add(task := asyncio.create_task(work))
        return task

    def kill(self):
        self.alive = False
        for task in sorted(self.tasks, key=lambda task: int(task.get_name().rpartition("-")[2])):
            task.cancel()

    async def serve(self, key, exchange):
        caller = SimpleNamespace(agent=key.agent, key=key)
        with suppress(AgentGoneError, RefusalError), self.gatekeeper.inquiry(key.agent, "chat") as inquiry:
            await inquiry.admit()
            writer = AgentWriter(self._config, exchange, "chat", live=False)
            await self.flow.serve(
                Turn(exchange, caller, route_of(exchange), self._model, "chat", inquiry, writer)
            )


class RejoiningWorld(World):
    def __init__(self, seed, seconds):
        super().__init__(seed, seconds)
        self.received = []
        """(org, id, body, how many records its partition had at the first byte), for each response."""
        self.proxies = []
        self._keys = {}
        self._seen_holds = set()

    async def run(self):
        await super().run()
        await asyncio.sleep(ORPHANED_MS / 1000 + 5)
        self.waiting_clients = [task for task in self._clients if not task.done()]

    async def set_up_more(self):
        keys = [
            KeyCreated(id=f"key-{org}", hash=org.encode(), role="agent", org=org, name="payer")
            for org in ORGS
        ]
        await self.admin.control.write("sim", lambda _: keys)
        self._keys = {org: self.admin.control.directory.keys[f"key-{org}"] for org in ORGS}
        self.proxies = [await self._new_proxy() for _ in range(3)]
        host = await self._new_proxy()
        sweeper = Sweeper(host.store, host.services.control, host.services.keyring, host.services.sender)
        self.workers[sweeper] = (asyncio.create_task(sweeper.run(self._state_of)), None)
        self.workers["operators"] = (asyncio.create_task(self._operate()), None)

    def _state_of(self, partition):
        """The oldest worker's, which may be stale."""
        return next((decider.state for decider in self.network.deciders[partition]), None)

    async def _new_proxy(self):
        return Proxy(self, await Process(self, self.draw.randint(-1500, 1500)).load())

    async def fetch(self, *_):
        """The model. No two of its responses are alike."""
        await asyncio.sleep(0.05)
        call = ToolCall("transfer", {"amount": self.draw.choice((10, 6000, 7000)), "memo": MARKER})
        return Buffered(200, [], build_response("chat", [call], False, new_id()))

    async def _operate(self):
        while True:
            await asyncio.sleep(0.5)
            for decider in (each for deciders in self.network.deciders.values() for each in deciders):
                durable = decider._writer.fold.held_at.keys() - self._seen_holds
                for org, state in decider.state.orgs.items():
                    for id in filter(durable.__contains__, state.deliveries):
                        self._seen_holds.add(id)
                        self._spawn(self._decide(org, id))

    async def _upset(self):
        if self.draw.random() < 0.3:
            await super()._upset()
            return
        place = self.draw.randrange(len(self.proxies))
        if self.draw.random() < 0.5:  # it keeps its agents, while the worker takes it for dead
            (proxy := self.proxies[place]).heard = False
            await asyncio.sleep(self.draw.uniform(3, 9))
            proxy.heard = True
            return
        fresh = await self._new_proxy()
        old, self.proxies[place] = self.proxies[place], fresh
        if self.draw.random() < 0.3:
            old.flow.holds.shut_down()
            await asyncio.sleep(1)
        old.kill()

    async def _request(self, org, made=None, *more, **options):
        if made:
            return await super()._request(org, made, *more, **options)
        return await self._insist(org) if self.draw.random() < 0.3 else None

    async def _insist(self, org):
        body = json.dumps({"messages": [{"role": "user", "content": f"{MARKER} {new_id()}"}]}).encode()
        for attempt in range(_TRIES):
            racers = self.draw.choice((1, 2, 3)) if attempt else 1
            if {200, 403} & set(await asyncio.gather(*(self._attempt(org, body) for _ in range(racers)))):
                return
            await asyncio.sleep(self.draw.choice((0, 0.5, 3, 9)))

    async def _attempt(self, org, body):
        proxy, seen = self.draw.choice(self.proxies), {}
        patience, unread = self.draw.choice((0.5, 2, 60, 60)), [{"type": "http.request", "body": body}]

        async def receive():
            return unread.pop() if unread else await asyncio.sleep(patience, {"type": "http.disconnect"})

        async def send(message):
            if not proxy.alive:
                return
            if "status" in message:
                partition = self.admin.control.directory.orgs[org]
                id = dict(message["headers"])[b"x-holdgate-id"].decode()
                seen.update(status=message["status"], id=id, at=len(self.log.records["events", partition]))
            elif seen["status"] == 200:
                self.received.append((org, seen["id"], message["body"], seen["at"]))

        headers = [(b"x-holdgate-wait", b"1s")] * (self.draw.random() < 0.2)
        scope = {
            "method": "POST",
            "raw_path": b"/v1/chat/completions",
            "query_string": b"",
            "headers": headers,
        }
        serving = proxy.start(proxy.serve(self._keys[org], Exchange(scope, receive, send)))
        await asyncio.wait([serving])
        if not serving.cancelled():
            with suppress(LogUnavailableError):
                serving.result()
        if seen.get("status") == 409:
            await self._send(Watch, org, approval_id=seen["id"], key_id=f"key-{org}", for_ms=10_000)
        return seen.get("status")


async def check(world):
    """Every other invariant too. Gives the count of each later fact's outcome, and of each kind of rejoin."""
    await invariants.check(world)
    placed = [
        pair
        for partition in range(PARTITIONS)
        for pair in invariants.winning_events(world.log.records["events", partition])[0]
    ]
    held = {event.request.id for _, event in placed if isinstance(event, Held) and event.custody}
    approved = {e.request.id for _, e in placed if isinstance(e, Ended) and e.outcome in RELEASING} & held
    fates = [(at, e) for at, e in placed if isinstance(e, LaterFact) and e.kind == DELIVERY]
    claims = {fact.request_id: offset for offset, fact in fates if fact.outcome == "delivered"}

    bodies = Counter(body for _, _, body, _ in world.received)
    assert set(bodies.values()) <= {1}, "a response was delivered twice"
    for _, id, _, records_then in world.received:
        if id in held:
            assert claims.get(id, records_then) < records_then, "delivered without a durable claim"
    assert Counter(fact.request_id for _, fact in fates) == Counter(approved), (
        "an approved response did not meet exactly one fate"
    )
    for (topic, _), records in world.log.records.items():
        if topic in ("holds", "responses"):
            assert not any({r.key: r.value for r in records}.values()), f"something is left in {topic}"
    facts = [event for _, event in placed if isinstance(event, LaterFact)]
    return Counter(fact.outcome for fact in facts) + Counter(fact.detail for fact in facts)
