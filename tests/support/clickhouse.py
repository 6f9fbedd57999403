"""Real ClickHouse for tests: the server in HOLDGATE_TEST_CLICKHOUSE, else the embedded engine."""

import atexit
import os
import secrets
import shutil
import tempfile
from functools import cache
from pathlib import Path

from holdgate.streams.clickhouse.database import ClickHouseConfig, Database

SERVER = os.environ.get("HOLDGATE_TEST_CLICKHOUSE", "").rstrip("/")


@cache
def _folder():
    """A process can open only one, so tests differ by database."""
    folder = Path(tempfile.mkdtemp(prefix="holdgate-clickhouse-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def fresh_name():
    return f"holdgate_test_{secrets.token_hex(4)}"


def fresh_database():
    return Database(ClickHouseConfig(SERVER or _folder(), fresh_name()))
