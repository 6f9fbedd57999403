"""Responses that wait for a decision, also while their agent is away between retries."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256
from typing import IO

from holdgate.proxy.buffer import BodyStore
from holdgate.proxy.config import ProxyConfig
from holdgate.proxy.exchange import Exchange, Headers
from holdgate.proxy.upstream import Buffered
from holdgate.schemas.commands import Reply
from holdgate.streams.sender import Sender


@dataclass(slots=True, eq=False)
class Hold:
    id: str
    key_id: str
    fingerprint: bytes
    outcome: asyncio.Future[Reply]
    streamed: bool
    status: int
    headers: Headers
    body: bytes | IO[bytes] | None
    """None once it can no longer be delivered."""
    timer: asyncio.TimerHandle | None = None


def fingerprint(exchange: Exchange, body: bytes) -> bytes:
    digest = sha256(f"{exchange.method} {exchange.path}?{exchange.query}\n".encode())
    digest.update(body)
    return digest.digest()


class Holds:
    def __init__(self, config: ProxyConfig, sender: Sender) -> None:
        self._config = config
        self._sender = sender
        self._store = BodyStore(config.hold_memory)
        self._open: set[Hold] = set()
        self._parked: dict[tuple[str, bytes], list[Hold]] = {}
        self._parked_by_key: Counter[str] = Counter()
        self._refusing = False

    def __len__(self) -> int:
        return len(self._open)

    def quota(self) -> int:
        """What to tell the decider, which counts each org's holds across all proxies."""
        return self._config.max_org_holds if len(self._open) < self._config.max_holds else 0

    async def open(self, id: str, key_id: str, request: bytes, response: Buffered, streamed: bool) -> Hold:
        try:
            body = await self._store.keep(response.body)
        except BaseException:
            self._sender.release(id, "the proxy could not keep the response")
            raise
        hold = Hold(
            id, key_id, request, self._sender.outcome(id), streamed, response.status, response.headers, body
        )
        self._open.add(hold)
        if self._refusing:
            self._refuse(hold)
        return hold

    async def response(self, hold: Hold) -> Buffered:
        assert hold.body is not None
        return Buffered(hold.status, hold.headers, await self._store.read(hold.body))

    def close(self, hold: Hold, why: str = "the agent is gone") -> None:
        """Frees the response, and abandons the approval if it is still open."""
        self._sender.release(hold.id, why)
        self._open.discard(hold)
        if hold.body is not None:
            self._store.drop(hold.body)
            hold.body = None

    def park(self, hold: Hold) -> None:
        """Keeps a hold, or its timeout, for the rejoin window. A timeout's window does not start again."""
        place = (hold.key_id, hold.fingerprint)
        if hold.timer is None:
            self._parked.setdefault(place, []).append(hold)
            self._parked_by_key[hold.key_id] += 1
            hold.timer = asyncio.get_running_loop().call_later(
                self._config.rejoin_window_ms / 1000, self._lapse, hold
            )

    def rejoin(self, key_id: str, exchange: Exchange, body: bytes) -> Hold | None:
        """The hold that the same request left behind. One that can still be delivered goes to one caller."""
        if key_id not in self._parked_by_key:
            return None
        parked = self._parked.get((key_id, fingerprint(exchange, body)))
        if not parked:
            return None
        hold = next((hold for hold in parked if hold.body is not None), parked[0])
        if hold.body is not None:
            self._unpark(hold)
        return hold

    def refuse_all(self) -> None:
        """For a shutdown: ends every hold, and any that opens from now on."""
        self._refusing = True
        for hold in list(self._open):
            self._refuse(hold)

    def _refuse(self, hold: Hold) -> None:
        if not hold.outcome.done():
            self._sender.release(hold.id, "its proxy shut down")
            hold.outcome.set_result(
                Reply(id=hold.id, status="abandoned", detail="the proxy is shutting down")
            )

    def _unpark(self, hold: Hold) -> None:
        place = (hold.key_id, hold.fingerprint)
        self._parked[place].remove(hold)
        if not self._parked[place]:
            del self._parked[place]
        self._parked_by_key[hold.key_id] -= 1
        if not self._parked_by_key[hold.key_id]:
            del self._parked_by_key[hold.key_id]
        if hold.timer:
            hold.timer.cancel()
            hold.timer = None

    def _lapse(self, hold: Hold) -> None:
        self._unpark(hold)
        self.close(hold)
