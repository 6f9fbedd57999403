"""Replay's speed and memory, on a history and on one a tenth as long.

    python -m tests.bench.replay [CALLS] [--keep FOLDER]

Each replay runs in the server's own kind of child process. Its CPU time includes starting Python.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from holdgate.engine.replay.plan import Plan
from holdgate.infra.server.storage import open_storage
from holdgate.infra.settings import StorageSettings
from holdgate.schemas.control import PolicyWritten, Scope
from tests.support.engine import stored
from tests.support.history import History, payments

PLANS = {
    "candidate": Plan(candidate=PolicyWritten(scope=Scope(), document=stored(payments(5000)), lock=True)),
    "verify": Plan(),
}


async def generate(settings, calls):
    settings.directory.mkdir(parents=True)
    async with open_storage(settings, set_up=True) as storage:
        await History(storage, settings.master_key_path).write(calls)


def measure(settings, plan):
    """The report, CPU seconds and peak megabytes of one child."""
    from holdgate.infra.server.replay_process import COMMAND, Message, Order

    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(Order(storage=settings, plan=plan).line())
        child.stdin.flush()
        last = Message.model_validate_json(child.stdout.readlines()[-1])
        usage = os.wait4(child.pid, 0)[2]
    assert last.report, last.error
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return last.report, usage.ru_utime + usage.ru_stime, peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--keep", type=Path, help="keep the histories here, and use those that are there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for calls in (options.calls // 10, options.calls):
            settings = StorageSettings(data_dir=(options.keep or Path(scratch)) / str(calls))
            if not settings.directory.exists():
                # In a process of its own, since a child's peak memory starts from its parent's.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(_generate, settings, calls).result()
            for name, plan in PLANS.items():
                report, seconds, megabytes = measure(settings, plan)
                assert report.calls >= calls and not getattr(report, "mismatches", 0), report
                print(
                    f"{name:9} {report.calls:>9,} calls  {seconds:5.1f} s of CPU  "
                    f"{report.calls / seconds:>6,.0f} calls/s  {megabytes:.0f} MB",
                    flush=True,
                )


def _generate(settings, calls):
    asyncio.run(generate(settings, calls))


if __name__ == "__main__":
    main()
