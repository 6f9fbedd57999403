"""Everything that a gate has stored, for searching."""

import asyncio
import subprocess
import sys
from pathlib import Path

from holdgate.infra.server.audit import server_config
from holdgate.infra.server.storage import open_log
from holdgate.streams.clickhouse.database import ClickHouseConfig, Database
from holdgate.streams.clickhouse.schema import DATA_TABLES
from holdgate.streams.log.kafka_topics import PLANS


async def topic_bytes(settings):
    log = await open_log(settings, create=False)
    try:
        places = [
            (topic, p)
            for topic, plan in PLANS.items()
            for p in range(log.partitions if plan.partitioned else 1)
        ]
        return b"".join(
            [r.value or b"" for place in places async for batch in log.read(*place, 0) for r in batch]
        )
    finally:
        await log.close()


def clickhouse_bytes(location):
    """In a process of its own, since a process can open only one embedded folder."""
    return subprocess.run(
        [sys.executable, "-m", __name__, str(location)], capture_output=True, check=True
    ).stdout


async def _dump(location):
    database = Database(server_config(location) if "://" in location else ClickHouseConfig(Path(location)))
    for table in DATA_TABLES:
        print(await database.query(f"SELECT * FROM {table}"))
    await database.close()


if __name__ == "__main__":
    asyncio.run(_dump(sys.argv[1]))
