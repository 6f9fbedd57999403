"""The data directory, and how a client command finds the server beside it."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from holdgate.infra.errors import UserError

ADMIN_TOKEN = "admin.token"
MASTER_KEY = "master.key"
LOG = "log.sqlite"

_ENDPOINT = "endpoint.json"


class Endpoint(NamedTuple):
    url: str
    data_dir: Path


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "holdgate"


def _latest() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "holdgate" / _ENDPOINT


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
    """Tells local client commands where the API is, for as long as it runs."""
    text = json.dumps({"version": 1, "url": endpoint.url, "data_dir": str(endpoint.data_dir.resolve())})
    files = (endpoint.data_dir / _ENDPOINT, _latest())
    for file in files:
        with suppress(OSError):  # a convenience, which a read-only home must not turn into a failure
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.write_text(text)
    try:
        yield
    finally:
        for file in files:
            with suppress(OSError):
                if file.read_text() == text:
                    file.unlink()


def find_endpoint(data_dir: Path | None) -> Endpoint | None:
    """The server running in that directory, else the one that this user started last."""
    for file in [data_dir / _ENDPOINT] if data_dir else [_latest(), default_data_dir() / _ENDPOINT]:
        with suppress(OSError, ValueError, KeyError):
            found = json.loads(file.read_bytes())
            return Endpoint(found["url"], Path(found["data_dir"]))
    return None
