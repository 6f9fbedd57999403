"""Letting a batch fill, with no timer: an idle process waits for nothing."""

import asyncio
from collections.abc import Sized

_ROUNDS = 3


async def gather(arriving: Sized, enough: int) -> None:
    """Gives way while a busy process still adds to `arriving`, since each record is costly."""
    for _ in range(_ROUNDS):
        if (before := len(arriving)) >= enough:
            return
        await asyncio.sleep(0)  # one turn of the loop reads a socket, and the next acts on it
        await asyncio.sleep(0)
        if len(arriving) == before:
            return
