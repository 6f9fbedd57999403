"""Waiting on a held MCP call for as long as its client does, and claiming its one run."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from holdgate.engine.mcp.rejoining import CANCELLED
from holdgate.engine.mcp.stopped import Stopped
from holdgate.schemas.commands import Deliver, Detach, Reply
from holdgate.schemas.events import RELEASING
from holdgate.streams.clock import new_id
from holdgate.streams.commands.gatekeeper import Gatekeeper, Inquiry
from holdgate.streams.log.interface import LogUnavailableError

GONE = "its client has gone"

_CLAIM_ATTEMPTS = 4


class Waiter(NamedTuple):
    """How a client waits."""

    wait_ms: int
    gone: asyncio.Future[None]
    cancelled: asyncio.Future[None]
    cancels_by_leaving: bool
    confirm: Callable[[], Awaitable[None]]
    """Raises RefusalError if the key or the server no longer works."""
    progress: Callable[[str], Awaitable[None]] | None = None
    """Takes the hold's id."""


class HeldCalls:
    def __init__(self, gatekeeper: Gatekeeper, progress_ms: int, stopping: asyncio.Future[None]) -> None:
        self._sender = gatekeeper.sender
        self._watcher = gatekeeper.holds
        self._progress_ms = progress_ms
        self._stopping = stopping
        self._outcomes: dict[str, asyncio.Future[Reply]] = {}
        self._waiters: Counter[str] = Counter()

    async def settle(self, inquiry: Inquiry, standing: Reply, holder: str, waiter: Waiter) -> Reply | Stopped:
        """A reply that releases the call comes only once the log says that this request, and no other, runs it."""
        id, org, sender, gone = standing.id, inquiry.agent.org, self._sender, waiter.gone
        why, is_settled = GONE, False
        try:
            if standing.status == "pending":
                standing = await self._wait(inquiry, standing, waiter)
            if standing.status != "pending" and standing.status not in RELEASING:
                is_settled = True
                return standing
            for attempts_left in reversed(range(_CLAIM_ATTEMPTS)):
                if standing.status == "pending" or waiter.cancelled.done() or gone.done():
                    break
                await waiter.confirm()
                claim = Deliver(
                    id=new_id(),
                    org=org,
                    not_after=sender.not_after(),
                    approval_id=id,
                    key_id=inquiry.agent.key_id,
                    holder=holder,
                )
                try:
                    reply = await sender.ask(claim)
                except LogUnavailableError:
                    if attempts_left:
                        continue
                    raise
                if is_settled := reply.status == "done":
                    return standing
                why = "it could not be run"
                return Stopped.because(id, "refused", f"it was approved, but {reply.detail}")
            if is_settled := waiter.cancelled.done() or (gone.done() and waiter.cancels_by_leaving):
                sender.abandon(org, id, CANCELLED)
                return Stopped.because(id, "abandoned", CANCELLED)
            why = GONE if gone.done() else "its client was told to call again"
            return Stopped.waiting(id, standing.deadline)
        finally:
            if not is_settled:
                sender.tell(
                    Detach(
                        id=new_id(),
                        org=org,
                        not_after=sender.not_after(),
                        approval_id=id,
                        holder=holder,
                        detail=why,
                    )
                )

    async def _wait(self, inquiry: Inquiry, standing: Reply, waiter: Waiter) -> Reply:
        """Still `pending` where the client leaves, or has waited long enough."""
        id, watcher, loop = standing.id, self._watcher, asyncio.get_running_loop()
        if id not in self._outcomes:  # further requests for one hold go on counting towards their org's quota
            self._outcomes[id] = watcher.follow(inquiry.agent.org, standing)
            inquiry.stop_counting()
        self._waiters[id] += 1
        outcome, leaves_at = self._outcomes[id], loop.time() + waiter.wait_ms / 1000
        endings: list[asyncio.Future[Any]] = [outcome, waiter.cancelled, waiter.gone, self._stopping]
        try:
            while not any(each.done() for each in endings) and (left := leaves_at - loop.time()) > 0:
                if waiter.progress:
                    await waiter.progress(id)
                    left = min(left, self._progress_ms / 1000)
                await asyncio.wait(endings, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiters[id] -= 1
            if not self._waiters[id]:
                del self._waiters[id], self._outcomes[id]
                watcher.forget(id)
        return replace(outcome.result(), deadline=standing.deadline) if outcome.done() else standing
