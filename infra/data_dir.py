"""The data directory, and how a client command finds the server beside it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from holdgate.infra.errors import UserError

ADMIN_TOKEN = "admin.token"
MASTER_KEY = "master.key"
AUDIT_KEY = "audit.pub"
LOG = "log.sqlite"

_RUNNING = "running"


class Endpoint(NamedTuple):
    url: str
    data_dir: Path


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "holdgate"


def user_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "holdgate"


def _running_for_user() -> Path:
    return user_state_dir() / _RUNNING


def prepare(data_dir: Path) -> None:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot use {data_dir} as the data directory: {error.strerror}") from None


@contextmanager
def exclusive(data_dir: Path) -> Iterator[None]:
    with open(data_dir / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another Holdgate is using the data directory {data_dir}") from None
        yield


@contextmanager
def announced(endpoint: Endpoint) -> Iterator[None]:
    """Tells local client commands where the API is. The file is locked for as long as that holds."""
    text = json.dumps({"version": 1, "url": endpoint.url, "data_dir": str(endpoint.data_dir.resolve())})
    with ExitStack() as stack:
        for folder in (endpoint.data_dir / _RUNNING, _running_for_user()):
            with suppress(OSError):  # a convenience, which a read-only home must not turn into a failure
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                path = folder / f"{os.getpid()}.json"
                file = stack.enter_context(path.open("w"))
                stack.callback(path.unlink, missing_ok=True)
                fcntl.flock(file, fcntl.LOCK_EX)
                print(text, file=file, flush=True)
        yield


def find_endpoint(data_dir: Path | None) -> Endpoint | None:
    """The server running in that directory, else the running one that this user started last."""
    live = []
    for path in (data_dir / _RUNNING if data_dir else _running_for_user()).glob("*.json"):
        with suppress(OSError, ValueError, KeyError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found = json.load(file)
                live.append((path.stat().st_mtime, Endpoint(found["url"], Path(found["data_dir"]))))
    return max(live)[1] if live else None
