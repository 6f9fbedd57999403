"""One coarse timer for all requests, since setting and cancelling one each is a tenth of a quick request."""

import asyncio
from collections.abc import Callable

_TICK_S = 0.2

Callback = Callable[[], None]


class Overdue:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._young: set[Callback] = set()
        self._old: set[Callback] = set()
        self._ticking = False

    def watch(self, callback: Callback) -> None:
        """It is called once, after one or two ticks, unless it is forgotten first."""
        self._young.add(callback)
        if not self._ticking:
            self._ticking = True
            self.loop.call_later(_TICK_S, self._tick)

    def forget(self, callback: Callback) -> None:
        self._young.discard(callback)
        self._old.discard(callback)

    def _tick(self) -> None:
        due, self._old, self._young = self._old, self._young, set()
        self._ticking = bool(self._old)
        if self._ticking:
            self.loop.call_later(_TICK_S, self._tick)
        for callback in due:
            callback()
