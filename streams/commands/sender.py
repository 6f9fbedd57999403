"""Sending a command: repeat it until it is answered, and give up when its time is over."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from holdgate.schemas.commands import COMMANDS, Abandon, Command, Origin, Poll, Reply
from holdgate.streams.clock import Clock, new_id, now_ms
from holdgate.streams.commands.transport import CommandTransport
from holdgate.streams.crypto.keyring import Keyring
from holdgate.streams.log.interface import LogUnavailableError
from holdgate.streams.projections.control import Control
from holdgate.streams.telemetry import metrics, tracing

_SWEEP_S = 0.2
_RIDER_S = 0.05
_REPEAT_MS = 1000
_LAST_REPLY_MS = 500


@dataclass(slots=True)
class _Asked:
    command: Command
    reply: asyncio.Future[Reply]
    on_pending: Callable[[Reply], None] | None
    repeat_at: int
    started: float


class Sender:
    def __init__(
        self,
        transport: CommandTransport,
        control: Control,
        keyring: Keyring,
        patience_ms: int = 5000,
        clock: Clock = now_ms,
    ) -> None:
        self.clock = clock
        self.on_unasked_reply: Callable[[Reply], None] = lambda reply: None
        """Takes each reply that no command waits for, such as the end of a hold."""
        self._loop = asyncio.get_running_loop()
        self._transport = transport
        self._directory = control.directory
        self._keyring = keyring
        self._patience_ms = patience_ms
        self._origin = Origin(reply_to=transport.address, control_position=0, keys_offset=0)
        self._asked: dict[str, _Asked] = {}
        self._riders: dict[str, tuple[list[Command], asyncio.TimerHandle]] = {}

    def not_after(self) -> int:
        return self.clock() + self._patience_ms

    def ask(
        self, command: Command, on_pending: Callable[[Reply], None] | None = None
    ) -> asyncio.Future[Reply]:
        """Fails with LogUnavailableError when no reply comes, and then the outcome is unknown.

        `on_pending` hears of a hold before any later reply is delivered, even if the caller has left.
        """
        if command.org in self._riders:
            self._send_riders(command.org)
        reply: asyncio.Future[Reply] = self._loop.create_future()
        if tracing.tracer:
            span = tracing.tracer.begin(f"ask {type(command).__name__}", command.id)
            command = replace(command, trace=tracing.tracer.traceparent(span))
            reply.add_done_callback(lambda _: span.end())
        self._post(command)  # first, so that one which cannot be encoded is never repeated
        repeat_at = self.clock() + _REPEAT_MS
        self._asked[command.id] = _Asked(command, reply, on_pending, repeat_at, time.perf_counter())
        return reply

    def tell(self, command: Command) -> None:
        """Asks, for a caller that will not wait."""
        self.ask(command).add_done_callback(lambda reply: reply.cancelled() or reply.exception())

    def tell_soon(self, command: Command) -> None:
        """Tells it along with its org's next command, so that they share a record, or else in a moment."""
        if command.org not in self._riders:
            self._riders[command.org] = [], self._loop.call_later(_RIDER_S, self._send_riders, command.org)
        self._riders[command.org][0].append(command)

    def abandon(self, org: str, approval_id: str, detail: str) -> None:
        self.tell(
            Abandon(id=new_id(), org=org, not_after=self.not_after(), approval_id=approval_id, detail=detail)
        )

    def renew(self, org: str, approval_ids: list[str]) -> None:
        """Asks after these holds, once, which renews their leases."""
        self._post(Poll(id=new_id(), org=org, not_after=self.not_after(), approval_ids=approval_ids))

    async def settle(self, seconds: float) -> None:
        """Waits for the commands under way, before a shutdown."""
        await asyncio.sleep(0)  # for a task that was about to send one
        for org in list(self._riders):
            self._send_riders(org)
        if self._asked:
            await asyncio.wait([asked.reply for asked in self._asked.values()], timeout=seconds)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._transport.receive(self._deliver))
            tasks.create_task(self._keep_repeating())

    def _send_riders(self, org: str) -> None:
        commands, timer = self._riders.pop(org)
        timer.cancel()
        for command in commands:
            self.tell(command)

    def _post(self, command: Command) -> None:
        origin, position, offset = self._origin, self._directory.position, self._keyring.next_offset
        if origin.control_position != position or origin.keys_offset != offset:
            self._origin = Origin(reply_to=origin.reply_to, control_position=position, keys_offset=offset)
        # A decider in this process gets what one elsewhere would, and what cannot be recorded raises here.
        (command,) = COMMANDS.as_read(self._origin, [command], self._directory.generation)
        self._transport.post(self._directory.orgs[command.org], self._origin, command)

    def _deliver(self, replies: Sequence[Reply]) -> None:
        for reply in replies:
            if (asked := self._asked.pop(reply.id, None)) is None:
                self.on_unasked_reply(reply)
                continue
            metrics.DECISION_SECONDS.observe(time.perf_counter() - asked.started)
            if asked.on_pending and reply.status == "pending":
                asked.on_pending(reply)
            if not asked.reply.done():
                asked.reply.set_result(reply)

    async def _keep_repeating(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_S)
            now = self.clock()
            for asked in [asked for asked in self._asked.values() if now >= asked.repeat_at]:
                command = asked.command
                if now < command.not_after:
                    asked.repeat_at = min(now + _REPEAT_MS, command.not_after + _LAST_REPLY_MS)
                    self._post(command)
                elif now >= command.not_after + _LAST_REPLY_MS:
                    del self._asked[command.id]
                    metrics.UNANSWERED.inc()
                    if not asked.reply.done():
                        asked.reply.set_exception(
                            LogUnavailableError("the log is unreachable, or no worker answered")
                        )
