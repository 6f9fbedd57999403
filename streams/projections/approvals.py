"""A reader's copy of every partition's approvals and pinned tools, kept from snapshots and the events after them."""

from contextlib import aclosing

import structlog

from holdgate.engine.state import OrgState
from holdgate.schemas.events import ToolsAccepted, ToolsForgotten, ToolsSeen, kinds_of
from holdgate.streams.log.chain import ChainBrokenError
from holdgate.streams.log.interface import Log, LogUnavailableError, Record
from holdgate.streams.projections.control import Control
from holdgate.streams.projections.fold import Fold
from holdgate.streams.projections.positions import APPROVAL_KINDS, Position
from holdgate.streams.projections.sealed_arguments import Sealed, SealedArguments
from holdgate.streams.projections.subscribers import Subscribers

logger = structlog.get_logger()

_PAUSE_S = 0.05
_KINDS = APPROVAL_KINDS | kinds_of(ToolsSeen, ToolsAccepted, ToolsForgotten)


class LiveApprovals:
    def __init__(self, log: Log, control: Control) -> None:
        self.subscribers = Subscribers(log.partitions)
        """They hear of every event after the present `position`."""
        self._log = log
        self._directory = control.directory
        self._folds = [Fold(partition, _KINDS) for partition in range(log.partitions)]
        self._arguments = SealedArguments(log)
        self._broken: dict[int, str] = {}

    async def load(self) -> None:
        for partition, fold in enumerate(self._folds):
            await fold.restore(self._log)
            await self._sync(partition)

    async def follow(self) -> None:
        starts = {partition: fold.chain.next_offset for partition, fold in enumerate(self._folds)}
        async with aclosing(self._log.follow("events", starts, _PAUSE_S)) as batches:
            async for partition, records in batches:
                self._accept(partition, records)

    async def current(self, orgs: list[str]) -> list[OrgState]:
        """These orgs' state, with everything that was durable when this was called."""
        placed = [(org, self._directory.orgs[org]) for org in orgs if org in self._directory.orgs]
        for partition in {partition for _, partition in placed}:
            await self._sync(partition)
            if partition in self._broken:
                raise LogUnavailableError(self._broken[partition])
        return [self._folds[partition].state.org(org) for org, partition in placed]

    async def sealed(self, org: str, approval_id: str) -> Sealed:
        """A hold's sealed arguments and context. Empty where the hold is no longer known."""
        partition = self._directory.orgs[org]
        offset = self._folds[partition].held_at.get(approval_id, -1)
        return await self._arguments.read(approval_id, partition, offset)

    def latest(self, org: str) -> OrgState:
        """As far as this process has read, with no look at the log."""
        return self._folds[self._directory.orgs[org]].state.org(org)

    def position(self, partition: int) -> Position:
        return Position(self._folds[partition].chain.cursor, -1)

    async def _sync(self, partition: int) -> None:
        start = self._folds[partition].chain.next_offset
        async with aclosing(self._log.read("events", partition, start)) as batches:
            async for records in batches:
                self._accept(partition, records)

    def _accept(self, partition: int, records: list[Record]) -> None:
        try:
            for after, index, event in self._folds[partition].accept(records):
                if kinds_of(type(event)) & APPROVAL_KINDS:
                    self._arguments.remember(event)
                    self.subscribers.publish(partition, Position(after, index), event)
        except ChainBrokenError as error:
            # Not a matter of readiness: a balancer would take every API away from the other partitions' orgs.
            if partition not in self._broken:
                logger.error("partition_stopped", partition=partition, cause=str(error))
            self._broken[partition] = str(error)
