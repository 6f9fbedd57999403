"""One partition's notifications: it follows the events into each destination's courier, and saves what is owed."""

import asyncio
from collections import defaultdict
from contextlib import aclosing, suppress
from typing import Any

from holdgate.engine.directory import Directory
from holdgate.schemas.control import Destination, SlackConnected, WebhookAdded
from holdgate.schemas.events import kinds_of
from holdgate.schemas.notifications import Backlog, EventRef, Outbox, pack_outbox, unpack_outbox
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.log.chain import Chain, Cursor, Link, record_at, verifies
from holdgate.streams.log.interface import Log, LogUnavailableError
from holdgate.streams.notify.config import NotifyConfig
from holdgate.streams.notify.courier import Courier, CourierTools
from holdgate.streams.notify.notices import Notable, Notices
from holdgate.streams.notify.slack import SlackCourier
from holdgate.streams.notify.tools import ToolNews, names_in
from holdgate.streams.notify.webhook import WebhookCourier
from holdgate.streams.projections.control import Control
from holdgate.streams.projections.fold import events_in

CHECK_S = 0.25

_KINDS = kinds_of(*Notable.__args__, *ToolNews.__args__)
_LANES: dict[type[Destination], type[Courier[Any]]] = {
    WebhookAdded: WebhookCourier,
    SlackConnected: SlackCourier,
}
_PAUSE_S = 0.1
_IDLE_SAVE_S = 30
_SAVED_THREADS_PER_S = 500
"""Each save writes the whole outbox, so a larger one is saved less often."""
_MAX_THREADS = 100_000
"""Keeps the outbox well inside one record."""


async def saved_outbox(log: Log, partition: int) -> Outbox:
    value = await record_at(log, "notifications", partition, await log.end("notifications", partition) - 1)
    return unpack_outbox(value) if value else Outbox()


def destinations_on(directory: Directory, partition: int) -> list[Destination]:
    return [d for d in directory.destinations.values() if directory.orgs[d.org] == partition]


class PartitionNotifier:
    """Any saved outbox is whole, so a crash or a stale owner's save repeats deliveries and loses none."""

    def __init__(
        self, partition: int, log: Log, control: Control, sealer: Sealer, config: NotifyConfig
    ) -> None:
        self._partition = partition
        self._log = log
        self._control = control
        self._changed = asyncio.Event()
        self._tools = CourierTools(config, sealer, Notices(log, partition, sealer, config), self._changed.set)
        self._tasks = asyncio.TaskGroup()
        self._outbox = Outbox()
        self._saved = b""
        self._couriers: dict[str, tuple[Courier[Any], asyncio.Task[None]]] = {}
        self._lanes_of: dict[str, list[Courier[Any]]] = {}
        self._lanes_position = -1

    async def run(self) -> None:
        chain = Chain("events", self._partition, await self._restore())
        try:
            async with self._tasks:
                self._tasks.create_task(self._follow(chain))
                self._tasks.create_task(self._keep_saving())
                while True:
                    self._match_lanes()
                    await asyncio.sleep(CHECK_S)
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._save()

    async def _restore(self) -> Cursor:
        """Where to read on: no earlier than the oldest destination, whatever went before it."""
        log, partition = self._log, self._partition
        self._outbox = await saved_outbox(log, partition)
        saved = Cursor.parse(self._outbox.cursor) if self._outbox.cursor else Cursor()
        if not await verifies(log, "events", partition, saved):  # a restore has moved what it refers to
            self._outbox, saved = Outbox(), Cursor()
        await self._control.sync()
        added = (Cursor.parse(d.after) for d in destinations_on(self._control.directory, partition))
        oldest = min(added, key=lambda cursor: cursor.sequence, default=saved)
        if oldest.sequence <= saved.sequence:
            return saved
        return oldest if await verifies(log, "events", partition, oldest) else oldest._replace(offset=-1)

    def _match_lanes(self) -> None:
        directory, backlogs = self._control.directory, self._outbox.backlogs
        if self._lanes_position == directory.position:
            return
        self._lanes_position = directory.position
        for id in self._couriers.keys() - directory.destinations.keys():
            self._couriers.pop(id)[1].cancel()
        for id in backlogs.keys() - directory.destinations.keys():
            del backlogs[id]
        self._lanes_of = defaultdict(list)
        for destination in destinations_on(directory, self._partition):
            if destination.id not in self._couriers:
                backlog = backlogs.setdefault(destination.id, Backlog())
                courier = _LANES[type(destination)](destination, backlog, self._tools)
                self._couriers[destination.id] = (courier, self._tasks.create_task(courier.run()))
            courier = self._couriers[destination.id][0]
            courier.destination = destination
            self._lanes_of[destination.org].append(courier)

    async def _follow(self, chain: Chain) -> None:
        starts = {self._partition: chain.next_offset}
        async with aclosing(self._log.follow("events", starts, _PAUSE_S)) as batches:
            async for _, records in batches:
                if links := [link for link in chain.accept(records) if link.kinds & _KINDS]:
                    await self._learn_of_destinations()
                for link in links:
                    self._offer(chain, link)
                    self._outbox.cursor = str(link.cursor)
                    await asyncio.sleep(0)  # the deciders share this loop
                self._outbox.cursor = str(chain.cursor)

    async def _learn_of_destinations(self) -> None:
        """One that was added before these events must get them, however late control's follower is."""
        while True:
            try:
                await self._control.sync()
            except LogUnavailableError:
                await asyncio.sleep(1)
            else:
                return self._match_lanes()

    def _offer(self, chain: Chain, link: Link) -> None:
        events = events_in(chain, link)
        for index, event in enumerate(events):
            if isinstance(event, Notable) and event.terms.kind == "approval":
                org = event.request.agent.org
            elif isinstance(event, ToolNews) and names_in(event):
                org = event.org
            else:
                continue
            for courier in self._lanes_of.get(org, ()):
                if link.cursor.sequence > Cursor.parse(courier.destination.after).sequence:
                    self._tools.notices.remember(link.cursor.offset, events)
                    courier.offer(event, EventRef(link.cursor.offset, index, event.at))
        for _ in range(self._thread_count() - _MAX_THREADS):
            max(
                (courier for courier, _ in self._couriers.values()),
                key=lambda courier: len(courier.backlog.threads),
            ).shed()

    def _thread_count(self) -> int:
        return sum(len(backlog.threads) for backlog in self._outbox.backlogs.values())

    async def _keep_saving(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_SAVE_S):
                    await self._changed.wait()
            self._changed.clear()
            await self._save()
            await asyncio.sleep(CHECK_S + self._thread_count() / _SAVED_THREADS_PER_S)

    async def _save(self) -> None:
        if (packed := pack_outbox(self._outbox)) != self._saved:
            try:
                await self._log.append("notifications", self._partition, packed, b"outbox")
                self._saved = packed
            except LogUnavailableError:
                self._changed.set()
