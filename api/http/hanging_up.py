"""Noticing that a client has gone, while its request waits."""

from litestar.types import Receive


async def hang_up(receive: Receive) -> None:
    """Returns when the client does. Only once the request's body is read, since it reads on."""
    while (await receive())["type"] != "http.disconnect":
        pass
