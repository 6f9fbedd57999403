"""A leased check's hold stays open only while its hook waits on it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from litestar.types import Receive

from holdgate.api.http.hanging_up import hang_up
from holdgate.streams.commands.sender import Sender

HOOK_IS_GONE = "its hook is gone"

_RENEW_S = 3
_RECONNECT_S = 2
"""A hook whose connection broke asks again after one second."""


class Leases:
    def __init__(self) -> None:
        self._latest: dict[str, asyncio.Task[None]] = {}

    @contextmanager
    def kept(self, sender: Sender, org: str, id: str, receive: Receive) -> Iterator[None]:
        """Renews the lease during a request. If its client hangs up and stays away, abandons the hold."""
        sender.renew(org, [id])
        keeper = self._latest[id] = asyncio.create_task(self._keep(sender, org, id, receive))
        try:
            yield
        finally:
            keeper.cancel()
            if self._latest.get(id) is keeper:
                del self._latest[id]

    async def _keep(self, sender: Sender, org: str, id: str, receive: Receive) -> None:
        while not await _hangs_up(receive, _RENEW_S):
            sender.renew(org, [id])
        await asyncio.sleep(_RECONNECT_S)
        if self._latest.get(id) is asyncio.current_task():
            sender.abandon(org, id, HOOK_IS_GONE)


async def _hangs_up(receive: Receive, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await hang_up(receive)
            return True
    return False
