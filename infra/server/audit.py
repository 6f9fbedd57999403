"""Where a process keeps the audit."""

import fcntl
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

from holdgate.infra import data_dir
from holdgate.infra.server.configs import secret
from holdgate.infra.settings import Settings
from holdgate.streams.clickhouse.database import ClickHouseConfig, Database


def server_config(url: str) -> ClickHouseConfig:
    parts = urlsplit(url)
    database = unquote(parts.path.strip("/")) or ClickHouseConfig.database
    return ClickHouseConfig(parts._replace(path="").geturl(), database, secret("CLICKHOUSE_PASSWORD"))


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    with ExitStack() as stack:
        config = (
            server_config(settings.clickhouse)
            if settings.clickhouse
            else ClickHouseConfig(_own_folder(settings, stack))
        )
        database = Database(config)
        try:
            yield database
        finally:
            await database.close()


def _own_folder(settings: Settings, stack: ExitStack) -> Path:
    """The embedded engine serves one process, and copies of the API may share a data directory."""
    parent = (
        settings.directory / "audit" / (f"kafka-{settings.topic_prefix}" if settings.kafka else "embedded")
    )
    data_dir.prepare(settings.directory)
    data_dir.prepare(parent)
    for number in count(1):
        lock = stack.enter_context((parent / f"{number}.lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        break
    return (parent / str(number)).resolve()
