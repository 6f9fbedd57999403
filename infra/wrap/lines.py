"""Messages over standard input and output, one on each line."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from holdgate.schemas.text import one_line


def lines_of(stream: IO[bytes], limit: int) -> Iterator[bytes | None]:
    """None stands for a line over the limit, which is never in memory whole."""
    while line := stream.readline(limit + 1):
        if len(line) <= limit or line.endswith(b"\n"):
            if line := line.strip():
                yield line
            continue
        yield None
        while line and not line.endswith(b"\n"):
            line = stream.readline(limit)


class LineWriter:
    """For any thread. Whoever reads the other end is noticed to have gone by its own reader."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    def write(self, message: bytes) -> None:
        """A reader that also ends a line at a carriage return could otherwise find a second message in it."""
        with self._lock, suppress(OSError, ValueError):
            self._stream.write(one_line(message) + b"\n")
            self._stream.flush()

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._stream.close()
