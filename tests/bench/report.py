"""A benchmark's options, its targets, and its record under build/bench/."""

import argparse
import json
import os
import platform
import signal
import statistics
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psutil

from holdgate.infra.kafka.install import kafka_jars
from tests.bench.processes import ROOT

FOLDER = ROOT / "build" / "bench"
_LIBRARIES = ("holdgate", "uvicorn", "uvloop", "aiohttp", "aiokafka", "faust-streaming", "chdb")


def read_options(description, parts=(), **sizes):
    """Each of `sizes` is a flag, given as its default and its value under `--quick`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--quick", action="store_true", help="only show that it runs: the figures mean nothing"
    )
    parser.add_argument("--kafka", metavar="HOST:PORT", help="use this broker instead of starting one")
    if parts:
        parser.add_argument("--only", type=lambda text: text.split(","), default=parts, help=",".join(parts))
    for name, (default, _) in sizes.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), help=f"default: {default}")
    options = parser.parse_args()
    if parts and (unknown := set(options.only) - set(parts)):
        parser.error(f"--only takes {', '.join(parts)}, and not {', '.join(sorted(unknown))}")
    for name, (default, quick) in sizes.items():
        if getattr(options, name) is None:
            setattr(options, name, quick if options.quick else default)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwinds, and so ends the servers
    return options


def p99(values):
    return sorted(values)[(len(values) * 99 + 99) // 100 - 1]


def latency(milliseconds):
    return {"p50": statistics.median(milliseconds), "p99": p99(milliseconds), "samples": len(milliseconds)}


class Report:
    """A missed target is printed and recorded. Only a wrong response fails the run."""

    def __init__(self, name, options):
        self.path = FOLDER / f"{name}{'-quick' if options.quick else ''}.json"
        self.machine = _machine()
        self.figures = {}
        self._options = options
        self._targets = []

    def note(self, name, figures):
        self.figures[name] = figures
        print(f"{name}: " + ", ".join(f"{key} {_shown(value)}" for key, value in figures.items()), flush=True)

    def target(self, what, measured, *, at_least=None, at_most=None):
        met = measured >= at_least if at_most is None else measured <= at_most
        bound = f"at least {at_least:,}" if at_most is None else f"at most {at_most:,}"
        self._targets.append({"what": what, "measured": measured, "target": bound, "met": met})

    def finish(self):
        print()
        for target in self._targets:
            verdict = "met" if target["met"] else "MISSED"
            print(f"{verdict:7}{target['what']}: {_shown(target['measured'])} ({target['target']})")
        record = {
            "machine": self.machine,
            "options": vars(self._options),
            "figures": self.figures,
            "targets": self._targets,
        }
        FOLDER.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(record, indent=2) + "\n")
        print(f"Wrote {self.path.relative_to(ROOT)}")


def _shown(value):
    return f"{value:,.2f}" if isinstance(value, float) and value < 1000 else f"{value:,.0f}"


def _machine():
    def output(*command):
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.partition("\n")[0]

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else ()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "cpu": models[0] if models else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "load_before": os.getloadavg()[0],
        "system": platform.platform(),
        "commit": output("git", "describe", "--always", "--dirty"),
        "versions": {
            "python": platform.python_version(),
            "java": output("java", "--version"),
            "kafka": next(Path(kafka_jars()).glob("kafka-clients-*.jar")).stem.rpartition("-")[2],
            **{name: version(name) for name in _LIBRARIES},
        },
    }
