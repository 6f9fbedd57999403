"""Free loopback ports for servers that are told their port."""

import random
import socket

# Below the range that systems give to outgoing connections, which could otherwise take a port
# between its choice and its use, or while its server restarts.
_CANDIDATES = range(15000, 32000)
_random = random.SystemRandom()
_given: set[int] = set()


def bind_error(port: int) -> OSError | None:
    """Why a server could not listen on this loopback port, if it could not."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error
    return None


def free_port() -> int:
    """A port that is free now, and that this process has not been given before."""
    for port in _random.sample(_CANDIDATES, 200):
        if port not in _given and bind_error(port) is None:
            _given.add(port)
            return port
    raise OSError("found no free port on 127.0.0.1")
