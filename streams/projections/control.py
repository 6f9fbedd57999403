"""The control log, followed into memory by every role, and the one way to change it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import fields
from hashlib import sha256

from holdgate.engine.directory import AccessKey, Directory
from holdgate.engine.policy import PluginFactory
from holdgate.engine.policy.generations import check_generation
from holdgate.engine.policybook import PolicyBook
from holdgate.schemas.control import CONTROL, Authorship, Change, PolicyWritten, generation_after
from holdgate.streams.clock import now_ms
from holdgate.streams.log.chain import Chain, frame, verifies
from holdgate.streams.log.interface import Log, LogUnavailableError, Record
from holdgate.streams.log.snapshots import SnapshotStore
from holdgate.streams.projections.control_history import changes_in, kinds_of_changes
from holdgate.streams.projections.directory_snapshot import pack_directory, unpack_directory

_FORGET_S = 1.0
_CLOCK_SLACK_MS = 60_000
WASTE_BYTES = 1024


class RecordTooLargeError(Exception):
    pass


def hash_secret(secret: bytes) -> bytes:
    """Access keys are long and random, so a plain hash is enough."""
    return sha256(secret).digest()


class Control:
    def __init__(self, log: Log, plugins: Mapping[str, PluginFactory]) -> None:
        self.directory = Directory()
        self.policies = PolicyBook(self.directory, plugins)
        self.snapshots = SnapshotStore(log, 0, "control")
        self.restored_from_time = 0
        self.waste = 0
        """What a start from the last snapshot would do in vain: one for each change, forgotten key and KiB."""
        self._log = log
        self._chain = Chain("control", 0)
        self._writing = asyncio.Lock()

    def key_for(self, secret: bytes) -> AccessKey | None:
        return self.directory.keys_by_hash.get(hash_secret(secret))

    async def load(self) -> None:
        """Starts from the snapshot, if there is one that can be trusted, and reads the rest."""
        snapshot = None
        with suppress(LogUnavailableError):  # only a cache, which Kafka's ACLs may keep from this role
            snapshot = await self.snapshots.load()
        # One from the future was made by a wrong clock, which may have forgotten keys that still work.
        timely = snapshot and snapshot.saved_at <= now_ms() + _CLOCK_SLACK_MS
        if snapshot and timely and (unpacked := unpack_directory(snapshot.content)):
            directory, cursor = unpacked
            if await verifies(self._log, "control", 0, cursor):
                for each in fields(directory):
                    setattr(self.directory, each.name, getattr(directory, each.name))
                self._chain.move_to(cursor)
                self.restored_from_time = snapshot.saved_at
        await self.sync()
        self._forget_ended_keys()

    def snapshot(self) -> bytes:
        return pack_directory(self.directory, self._chain.cursor)

    async def keep_forgetting(self) -> None:
        """Keys expire whether or not anything is written."""
        while True:
            await asyncio.sleep(_FORGET_S)
            self._forget_ended_keys()

    async def sync(self) -> None:
        async with aclosing(self._log.read("control", 0, self._chain.next_offset)) as batches:
            async for records in batches:
                self._fold(records)

    async def follow(self) -> None:
        async with aclosing(self._log.follow("control", {0: self._chain.next_offset})) as batches:
            async for _, records in batches:
                self._fold(records)

    async def write(self, by: str, plan: Callable[[Directory], Sequence[Change]]) -> int:
        """Appends what `plan` makes of the current directory, and returns its position.

        `plan` runs again whenever another writer gets in first, and refuses by raising.
        """
        return (await self.write_authored(by, plan))[0]

    async def write_authored(
        self, by: str, plan: Callable[[Directory], Sequence[Change]]
    ) -> tuple[int, Authorship]:
        async with self._writing:
            await self.sync()
            while changes := plan(self.directory):
                before, authorship = self._chain.cursor, Authorship(at=now_ms(), by=by)
                generation = generation_after(changes, self.directory.generation)
                for change in changes:
                    if isinstance(change, PolicyWritten) and change.document:
                        check_generation(change.document, generation)
                value = frame(
                    before, kinds_of_changes(changes), CONTROL.encode(authorship, changes, generation)
                )
                if len(value) > self._log.max_record_bytes:
                    raise RecordTooLargeError(
                        f"the change is over the log's record limit of {self._log.max_record_bytes} bytes"
                    )
                await self._log.append("control", 0, value)
                won = await Chain("control", 0, before).next_is(self._log, value)
                await self.sync()
                if won:
                    return before.sequence + 1, authorship
            return self.directory.position, Authorship(at=now_ms(), by=by)

    def _fold(self, records: list[Record]) -> None:
        for link in self._chain.accept(records):
            authorship, changes = changes_in(self._chain, link)
            for change in changes:
                self.directory.apply(link.cursor.sequence, authorship, change)
            self.waste += len(changes) + len(link.payload) // WASTE_BYTES
        self._forget_ended_keys()

    def _forget_ended_keys(self) -> None:
        now = now_ms()
        self.waste += self.directory.forget_ended_keys(now - max(self._log.clock_lead_ms(now), 0))
