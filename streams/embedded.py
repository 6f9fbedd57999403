"""The worker on the embedded log. It shares a process with its senders, so commands need no topic."""

import asyncio
from collections.abc import Callable, Sequence

from holdgate.schemas.commands import Command, Origin, Reply
from holdgate.streams.control import Control
from holdgate.streams.decider import TICK_S, Decider
from holdgate.streams.deciders import Deciders
from holdgate.streams.log.interface import Log
from holdgate.streams.sealing import Keyring


class EmbeddedWorker:
    """Also the senders' Mail."""

    address = "local"

    def __init__(self, log: Log, control: Control, keyring: Keyring) -> None:
        self._partitions = log.partitions
        self._deliver: Callable[[Sequence[Reply]], None] = lambda replies: None
        self._deciders = Deciders(
            lambda partition: Decider(
                partition, log, control, keyring, lambda _, replies: self._deliver(replies)
            )
        )
        self._deciders.assign(range(self._partitions))

    def post(self, partition: int, origin: Origin, command: Command) -> None:
        self._deciders.submit(partition, origin, (command,))

    async def receive(self, deliver: Callable[[Sequence[Reply]], None]) -> None:
        self._deliver = deliver

    def troubles(self) -> list[str]:
        return self._deciders.troubles()

    async def run(self) -> None:
        try:
            while not self._deciders.crashed.done():
                self._deciders.tick()
                await asyncio.sleep(TICK_S)
            await self._deciders.crashed
        finally:
            self._deciders.assign(())
