"""The servers that a benchmark starts, and what they consume."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from holdgate.infra.kafka.broker import Broker
from holdgate.infra.kafka.install import tail
from holdgate.infra.kafka.ports import free_port
from tests.bench.client import Agent
from tests.support.gate import clean_environment
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


@contextmanager
def child(command, **variables):
    """In a clean environment, with a scratch home. Its whole process group is killed at the end."""
    with tempfile.TemporaryDirectory(prefix="holdgate-bench-") as home, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=clean_environment(home, **variables),
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            yield process
        except Exception as error:
            output.seek(0)
            error.add_note(f"The output of {process.args} ends:\n{tail(output.read())}")
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def module(name, *arguments):
    return child([sys.executable, "-m", f"tests.bench.{name}", *arguments], PYTHONPATH=str(ROOT))


def wait_listening(process, port):
    def listening():
        assert process.poll() is None, f"{process.args} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(listening, f"{process.args} to listen", 300)


@contextmanager
def server(name, *arguments):
    port = free_port()
    with module(name, port, *arguments) as process:
        wait_listening(process, port)
        yield SimpleNamespace(port=port, url=f"http://127.0.0.1:{port}", pid=process.pid)


def broker(options):
    """The one that `--kafka` names, or else one of our own with the JVM's optimising compiler on."""
    if options.kafka:
        return nullcontext(SimpleNamespace(bootstrap=options.kafka))
    return Broker(quick_start=False)


def agent_of(gate, *orgs):
    return Agent(gate.ports["llmproxy"], [org.agent for org in orgs])


def audited_calls(org):
    return org.gate.api("GET", "/audit/stats", org.auditor, expect=200).json()["calls"]


def family(*pids):
    parents = [psutil.Process(pid) for pid in pids]
    return [member for parent in parents for member in (parent, *parent.children(recursive=True))]


def processes_of(gate, *roles):
    return family(*(gate.processes[role].pid for role in roles or gate.roles))


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def megabytes(processes):
    return sum(process.memory_info().rss for process in processes) / 1e6
