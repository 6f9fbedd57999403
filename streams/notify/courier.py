"""One destination's queue. Each has a task and connections of its own, so none waits for another."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import ClassVar, Generic, NamedTuple, TypeVar

import structlog

from holdgate.schemas.control import Destination
from holdgate.schemas.events import Ended
from holdgate.schemas.notifications import Backlog, EventRef, Thread
from holdgate.streams.clock import now_ms
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.log.interface import LogUnavailableError
from holdgate.streams.notify.config import NotifyConfig
from holdgate.streams.notify.http import DeliveryError, GoneError, Poster
from holdgate.streams.notify.notices import Notable, Notices
from holdgate.streams.notify.tools import ToolNews
from holdgate.streams.telemetry import metrics

logger = structlog.get_logger()

D = TypeVar("D", bound=Destination)

MAX_THREADS = 10_000
_BACK_OFF_S = (1, 2, 5, 15, 30, 60, 300, 900, 1800, 3600)
_REST_S = 1
"""After a failure, so that a dead destination costs one attempt a second however much it is owed."""


class CourierTools(NamedTuple):
    config: NotifyConfig
    sealer: Sealer
    notices: Notices
    changed: Callable[[], None]
    """Asks for the backlog to be saved soon."""


class Courier(ABC, Generic[D]):
    kind: ClassVar[str]

    def __init__(self, destination: D, backlog: Backlog, tools: CourierTools) -> None:
        self.destination = destination
        self.backlog = backlog
        self._tools = tools
        self._offered = asyncio.Event()

    @abstractmethod
    def _poster(self) -> Poster: ...

    @abstractmethod
    async def _deliver(self, poster: Poster, thread: Thread) -> int:
        """Returns how many of the thread's unsent events that settled."""

    def _opens_with(self, event: Notable | ToolNews) -> bool:
        return True

    def _is_finished(self, thread: Thread) -> bool:
        """Of a thread with nothing unsent."""
        return True

    def offer(self, event: Notable | ToolNews, ref: EventRef) -> None:
        threads, id = self.backlog.threads, event.id if isinstance(event, ToolNews) else event.request.id
        if self.backlog.stopped or not (id in threads or self._opens_with(event)):
            return
        thread = threads.setdefault(id, Thread(ref, due=ref.at))
        thread.unsent.append(ref)
        thread.ended = isinstance(event, Ended | ToolNews)
        if len(threads) > MAX_THREADS:
            self.shed()
        self._offered.set()
        self._tools.changed()

    def shed(self) -> None:
        """Gives up the oldest approval."""
        threads = self.backlog.threads
        self._count_given_up(len(threads.pop(next(iter(threads))).unsent))

    async def run(self) -> None:
        async with aclosing(self._poster()) as poster:
            while not self.backlog.stopped:
                id, thread = await self._next_due()
                await asyncio.sleep(await self._attempt(poster, id, thread))

    async def _next_due(self) -> tuple[str, Thread]:
        while True:
            self._offered.clear()
            owed = (item for item in self.backlog.threads.items() if item[1].unsent)
            first = min(owed, key=lambda item: item[1].due, default=None)
            if first and (not first[1].failures or first[1].due <= now_ms()):
                return first
            with suppress(TimeoutError):
                async with asyncio.timeout(first and (first[1].due - now_ms()) / 1000):
                    await self._offered.wait()

    async def _attempt(self, poster: Poster, id: str, thread: Thread) -> float:
        """Returns how long to rest."""
        oldest = now_ms() - self._tools.config.give_up_ms
        if stale := sum(ref.at < oldest for ref in thread.unsent):
            self._count_given_up(stale)
            self._settle(id, thread, stale)
            return 0
        try:
            settled = await self._deliver(poster, thread)
        except DeliveryError as error:
            return self._fail(thread, error)
        except LogUnavailableError as error:
            return self._fail(thread, DeliveryError(str(error)))
        except Exception as error:  # one notice must not stop the others, and its text may hold arguments
            return self._fail(thread, DeliveryError(f"the notifier failed ({type(error).__name__})"))
        metrics.NOTIFICATIONS.labels(self.kind, "delivered").inc()
        self.backlog.last_error = ""
        self._settle(id, thread, settled)
        return 0

    def _settle(self, id: str, thread: Thread, count: int) -> None:
        del thread.unsent[:count]
        thread.failures, thread.due = 0, min(thread.due, now_ms())
        if not thread.unsent and self._is_finished(thread) and self.backlog.threads.get(id) is thread:
            del self.backlog.threads[id]
        self._tools.changed()

    def _fail(self, thread: Thread, error: DeliveryError) -> float:
        metrics.NOTIFICATIONS.labels(self.kind, "failed").inc()
        thread.due = now_ms() + 1000 * _BACK_OFF_S[min(thread.failures, len(_BACK_OFF_S) - 1)]
        thread.failures += 1
        if isinstance(error, GoneError):
            self.backlog.stopped = True
            self.backlog.threads.clear()
        if self.backlog.last_error != str(error):
            self.backlog.last_error = str(error)
            logger.warning(
                "notification_failed", org=self.destination.org, id=self.destination.id, cause=str(error)
            )
            self._tools.changed()
        return max(_REST_S, error.rest_s)

    def _count_given_up(self, count: int) -> None:
        self.backlog.given_up += count
        metrics.NOTIFICATIONS.labels(self.kind, "given_up").inc(count)


def open_secret(sealer: Sealer, destination: Destination, sealed: bytes) -> str:
    plain = sealer.unseal(destination.org, destination.id, sealed)
    if plain is None:
        raise DeliveryError("its secret cannot be unsealed: set the destination up again")
    return plain.decode()
