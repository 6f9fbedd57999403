"""Time and ids, which the engine takes as data."""

import os
import time
from collections.abc import Callable

Clock = Callable[[], int]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id() -> str:
    """Random from the first character, so that a short prefix tells ids apart."""
    return os.urandom(12).hex()
