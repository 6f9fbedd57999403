"""One partition's state as read from the log: a snapshot, and the events after it."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass

from pydantic import TypeAdapter, with_config

from holdgate.engine.evolve import evolve
from holdgate.engine.history.histories import Histories
from holdgate.engine.state import State
from holdgate.schemas.codec import UndecodableError
from holdgate.schemas.events import EVENTS, Event, Held, Recorded, Voted, kinds_of
from holdgate.schemas.shapes import BYTES_AS_TEXT
from holdgate.streams.crypto.history_sealing import HistorySealer
from holdgate.streams.log.chain import Chain, Cursor, Link, link_in, record_at, verifies
from holdgate.streams.log.interface import Log, Record
from holdgate.streams.log.snapshots import SnapshotStore

ALL_KINDS = -1

_SNAPSHOT_FORMAT = b"\x03"
"""Raise it whenever State or `evolve` changes. Any other snapshot is thrown away and the events read again."""

_FIRST_FORMAT = b"\x01"
"""What generation 1 reads and writes, so that a partition moves quickly between releases during an upgrade.

A hold there has its approvers' names in place of their votes. Otherwise it differs only by fields whose defaults
are what that generation's events give.
"""


@with_config(BYTES_AS_TEXT)  # for every part of the state, since sealed bytes are not UTF-8
@dataclass
class _Snapshot:
    cursor: str
    state: State
    held_at: dict[str, int]
    histories: str = ""
    """Sealed, in Base64."""


_SNAPSHOT = TypeAdapter(_Snapshot)


def events_in(chain: Chain, link: Link) -> list[Event]:
    return recorded_in(chain, link)[1]


def recorded_in(chain: Chain, link: Link) -> tuple[Recorded, list[Event]]:
    try:
        return EVENTS.decode(link.payload)
    except UndecodableError as error:
        raise chain.broken(link.cursor.offset, error) from None


def partition_snapshots(log: Log, partition: int) -> SnapshotStore:
    return SnapshotStore(log, partition, "state")


def _with_names_for_votes(text: bytes) -> bytes:
    snapshot = json.loads(text)
    for org in snapshot["state"]["orgs"].values():
        for hold in org["holds"].values():
            hold["approvers"] = [vote["by"] for vote in hold.pop("votes")]
    return json.dumps(snapshot).encode()


async def _read_votes(log: Log, partition: int, snapshot: _Snapshot) -> None:
    """Gives a first format's holds their votes, from the events since the oldest that needs several people."""
    holds = {
        (name, id): hold
        for name, org in snapshot.state.orgs.items()
        for id, hold in org.holds.items()
        if hold.terms.quorum > 1
    }
    if not holds:
        return
    offset, last = min(snapshot.held_at.get(id, -1) for _, id in holds), Cursor.parse(snapshot.cursor)
    held = link_in(Record(offset, None, await record_at(log, "events", partition, offset)))
    chain = Chain("events", partition, held.cursor if held else Cursor())

    def take(link: Link) -> None:
        for event in events_in(chain, link) if link.kinds & kinds_of(Voted) else ():
            if isinstance(event, Voted) and (hold := holds.get((event.request.agent.org, event.request.id))):
                hold.votes.append(event.vote())

    if held:
        take(held)
    async with aclosing(chain.read(log)) as links:
        async for link in links:
            if link.cursor.sequence > last.sequence:
                break
            take(link)


class Fold:
    def __init__(self, partition: int, kinds: int = ALL_KINDS, sealer: HistorySealer | None = None) -> None:
        """Records that hold none of `kinds` are passed over undecoded. Only with a sealer are histories kept."""
        self.chain = Chain("events", partition)
        self.state = State(histories=Histories(sealer.unseal, sealer.seal) if sealer else None)
        self._sealer = sealer
        self.held_at: dict[str, int] = {}
        """The offset of the record that has each hold's sealed arguments."""
        self.events_since_snapshot = 0
        self.restored_from_time = 0
        self._kinds = kinds
        self._prune_at = 1000

    async def restore(self, log: Log) -> None:
        """Starts from the latest snapshot, if there is one that can be trusted."""
        partition = self.chain.partition
        stored = await partition_snapshots(log, partition).load()
        if stored is None or not stored.content.startswith((_SNAPSHOT_FORMAT, _FIRST_FORMAT)):
            return
        try:
            snapshot = _SNAPSHOT.validate_json(zlib.decompress(stored.content[1:]))
            cursor = Cursor.parse(snapshot.cursor)
        except (ValueError, zlib.error):
            return
        if await verifies(log, "events", partition, cursor):
            if self._sealer and snapshot.histories:
                await self._sealer.sync()
            histories = snapshot.state.histories = self.state.histories
            if histories and not histories.restore(b64decode(snapshot.histories)):
                return
            if stored.content.startswith(_FIRST_FORMAT):
                await _read_votes(log, partition, snapshot)
            self.chain.move_to(cursor)
            self.state, self.held_at = snapshot.state, snapshot.held_at
            self.restored_from_time = stored.saved_at or self.state.time

    def snapshot(self, generation: int) -> bytes:
        self.events_since_snapshot = 0
        self._prune()
        histories = b64encode(self.state.histories.snapshot()).decode() if self.state.histories else ""
        text = _SNAPSHOT.dump_json(_Snapshot(str(self.chain.cursor), self.state, self.held_at, histories))
        if generation > 1:
            return _SNAPSHOT_FORMAT + zlib.compress(text, 1)
        voted = any(hold.votes for org in self.state.orgs.values() for hold in org.holds.values())
        return _FIRST_FORMAT + zlib.compress(_with_names_for_votes(text) if voted else text, 1)

    async def catch_up(self, log: Log) -> None:
        unsynced = self._sealer
        async with aclosing(log.read("events", self.chain.partition, self.chain.next_offset)) as batches:
            async for records in batches:
                if unsynced:  # the end of this read is fixed by now, so every key that it needs is in the log
                    await unsynced.sync()
                    unsynced = None
                for _ in self.accept(records):
                    pass

    def accept(self, records: Iterable[Record]) -> Iterator[tuple[Cursor, int, Event]]:
        """Folds the winners, and yields each event with the cursor before its record and its index in it."""
        for link in self.chain.accept(records):
            if link.kinds & self._kinds:
                events = events_in(self.chain, link)
                for event in events:
                    evolve(self.state, event)
                self.note_written(link.cursor.offset, events)
                for index, event in enumerate(events):
                    yield self.chain.cursor, index, event

    def note_written(self, offset: int, events: list[Event]) -> None:
        self.events_since_snapshot += len(events)
        for event in events:
            if isinstance(event, Held):
                self.held_at[event.request.id] = offset
        if len(self.held_at) > self._prune_at:
            self._prune()

    def _prune(self) -> None:
        known = (id for org in self.state.orgs.values() for id in (*org.holds, *org.ended))
        self.held_at = {id: self.held_at[id] for id in known if id in self.held_at}
        self._prune_at = 2 * len(self.held_at) + 1000
