"""Starting the server, and keeping it for as long as its client stays."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

from holdgate.infra.errors import UserError
from holdgate.infra.wrap.gate import Gate
from holdgate.infra.wrap.lines import LineWriter, lines_of
from holdgate.infra.wrap.session import Session

_TICK_S = 0.05
_GRACE_S = 2


def wrap(name: str, command: Sequence[str], gate: Gate, wait_ms: int | None) -> int:
    """Returns the server's exit status."""
    limits = gate.limits()
    if wait_ms is not None:
        limits["wait_ms"] = wait_ms
    server = _start(command)
    assert server.stdin and server.stdout
    to_server = LineWriter(server.stdin)
    session = Session(name, gate, limits, LineWriter(sys.stdout.buffer), to_server)
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    from_client = _pump(sys.stdin.buffer, limits["max_message"], session.from_client)
    from_server = _pump(server.stdout, limits["max_message"], session.from_server)

    def run_while(condition: Callable[[], bool], most_s: float = float("inf")) -> None:
        ends_at = time.monotonic() + most_s
        while condition() and time.monotonic() < ends_at:
            session.tick()
            time.sleep(_TICK_S)

    def is_running() -> bool:
        return from_server.is_alive() and server.poll() is None

    try:
        run_while(lambda: is_running() and from_client.is_alive())
        session.client_has_left = True
        # A script may write its requests, close its output and go on reading. A call that is held stays held.
        run_while(lambda: is_running() and session.is_asking(), _GRACE_S)
        run_while(lambda: is_running() and session.is_waiting_for_server())
        threading.Thread(target=to_server.close, daemon=True).start()  # a write to it may be stuck
        run_while(lambda: from_server.is_alive() or server.poll() is None, _GRACE_S)
    finally:
        _stop(server)
    session.fail_all(f"has exited, with the status {server.returncode}")
    run_while(session.is_reporting, _GRACE_S)
    return server.returncode if server.returncode >= 0 else 128 - server.returncode


def _start(command: Sequence[str]) -> subprocess.Popen[bytes]:
    """The server gets none of Holdgate's variables, among which is the agent's key."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HOLDGATE_")}
    try:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    except OSError as error:
        raise UserError(f"cannot start {command[0]}: {error.strerror}") from None


def _pump(stream: IO[bytes], limit: int, take: Callable[[bytes | None], None]) -> threading.Thread:
    def run() -> None:
        for line in lines_of(stream, limit):
            take(line)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_GRACE_S)
    server.kill()
    server.wait()
