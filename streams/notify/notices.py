"""What a destination is told about an approval, read back from the events log for each attempt."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from holdgate.engine.holds.approvals import deciding_first, status_of, votes_of
from holdgate.schemas.calls import Reading
from holdgate.schemas.control import Destination
from holdgate.schemas.conversation import Conversation, sealed_as, unpack_conversation
from holdgate.schemas.events import EVENTS, Ended, Event, Held, Voted
from holdgate.schemas.findings import unpack_findings
from holdgate.schemas.history import Standing
from holdgate.schemas.notifications import EventRef
from holdgate.streams.crypto.history_sealing import standings_in
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.log.chain import payload_of, record_at
from holdgate.streams.log.interface import Log, LogUnavailableError
from holdgate.streams.notify.config import NotifyConfig

Notable = Held | Voted | Ended

_RECORDS_KEPT = 4


@dataclass(frozen=True, slots=True)
class Notice:
    event: Notable
    link: str | None
    readings: Sequence[Sequence[Reading]] | None = None
    """Of each call, the deciding one first. None where arguments are left out."""
    note: str | None = None
    context: Conversation | None = None
    standings: Sequence[Standing] = ()
    voters_notes: dict[str, str] = field(default_factory=dict)
    """By name. Like the note and the context, they go only where arguments do."""

    @property
    def status(self) -> str:
        return status_of(self.event)

    @property
    def approvers(self) -> list[str]:
        return [] if isinstance(self.event, Held) else self.event.approvers

    @property
    def approved_calls(self) -> list[int]:
        return self.event.approved_calls() if isinstance(self.event, Ended) else []


class Notices:
    def __init__(self, log: Log, partition: int, sealer: Sealer, config: NotifyConfig) -> None:
        self._log = log
        self._partition = partition
        self._sealer = sealer
        self._config = config
        self._records: OrderedDict[int, list[Event]] = OrderedDict()
        self._reading = asyncio.Lock()  # each read at once would take a Kafka consumer of its own

    def remember(self, offset: int, events: list[Event]) -> None:
        self._records[offset] = events
        if len(self._records) > _RECORDS_KEPT:
            self._records.popitem(last=False)

    async def notice(self, destination: Destination, about: EventRef, arguments_in: EventRef) -> Notice:
        """It has arguments only where the destination opted in, and `arguments_in` is the registration."""
        event = await self.event(about)
        assert isinstance(event, Notable)
        org, id = event.request.agent.org, event.request.id
        link = self._config.console_link(org, id)
        if not destination.include_arguments:
            return Notice(event, link)
        held = await self.event(arguments_in)
        packed = await self._sealer.unseal_synced(org, id, held.sealed) if isinstance(held, Held) else None
        note = await self._sealer.unseal_text(org, id, event.note) if not isinstance(event, Held) else None
        notice = Notice(event, link, note=note)
        for vote in votes_of(event):
            if said := await self._sealer.unseal_text(org, id, vote.note):
                notice.voters_notes[vote.by] = said
        if packed is None or not isinstance(held, Held):
            return notice
        context = held.context and await self._sealer.unseal_synced(org, sealed_as(id), held.context)
        readings = [
            deciding_first(call, ruling)
            for call, ruling in zip(unpack_findings(packed).calls, event.request.rulings, strict=True)
        ]
        standings = await standings_in(self._sealer, org, id, held.history)
        return replace(
            notice,
            readings=readings,
            standings=standings,
            context=unpack_conversation(context) if context else None,
        )

    async def event(self, ref: EventRef) -> Event:
        async with self._reading:
            if ref.offset not in self._records:
                value = await record_at(self._log, "events", self._partition, ref.offset)
                if value is None:
                    raise LogUnavailableError(
                        f"events partition {self._partition} has no offset {ref.offset}"
                    )
                self.remember(ref.offset, EVENTS.decode(payload_of(value))[1])
            return self._records[ref.offset][ref.event]
