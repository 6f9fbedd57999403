"""Gets what a broker needs: Java from the system's package manager, and Kafka's jars from Maven."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_POM = Path(__file__).with_name("pom.xml")
_INSTALL_COMMANDS = {
    "apt-get": ["apt-get update", "apt-get install -y --no-install-recommends default-jre-headless maven"],
    "dnf": ["dnf install -y java-21-openjdk-headless maven"],
    "apk": ["apk add openjdk21-jre-headless maven"],
    "pacman": ["pacman -S --needed --noconfirm jre-openjdk-headless maven"],
    "brew": ["brew install openjdk maven"],
}


class BrokerError(RuntimeError):
    """The local broker cannot be installed or started. The message says why."""


def run_step(purpose: str, command: list[str], directory: Path | None = None) -> None:
    """Runs a command quietly, and raises with the end of its output if it fails."""
    done = subprocess.run(
        command, cwd=directory, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        raise BrokerError(f"could not {purpose}: `{shlex.join(command)}` failed:\n{tail(done.stdout)}")


def tail(output: bytes) -> str:
    return "\n".join(output.decode(errors="replace").splitlines()[-30:])


def kafka_jars() -> Path:
    """The folder of Kafka's jars, fetched on first use. Afterwards `java` is on the path.

    Concurrent callers take turns, and the folder gets its name only once it is whole.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "holdgate"
    cache.mkdir(parents=True, exist_ok=True)
    jars = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    with (cache / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _require("java")
        if not jars.exists():
            _require("mvn")
            _fetch(jars)
    return jars


def _fetch(jars: Path) -> None:
    print(f"Fetching Apache Kafka into {jars} (once)", file=sys.stderr)
    work = jars.with_suffix(".partial")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    shutil.copy(_POM, work)
    run_step(
        "fetch Kafka", ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=libs"], work
    )
    (work / "libs").rename(jars)
    shutil.rmtree(work)


def _require(program: str) -> None:
    if shutil.which(program):
        return
    missing = f"the local Kafka broker needs Java 17 or later and Maven, and `{program}` is not on the path"
    manager = next((name for name in _INSTALL_COMMANDS if shutil.which(name)), None)
    if manager is None:
        raise BrokerError(f"{missing}; install both with your system's package manager")
    commands = _INSTALL_COMMANDS[manager]
    if manager != "brew" and os.geteuid() != 0:
        raise BrokerError(f"{missing}; run: {' && '.join(f'sudo {command}' for command in commands)}")
    print(f"Installing Java and Maven with {manager}", file=sys.stderr)
    for command in commands:
        run_step("install Java and Maven", command.split())
    if not shutil.which(program):
        raise BrokerError(f"{missing}, though `{commands[-1]}` succeeded; add it to PATH")
