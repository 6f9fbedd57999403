"""The real pi against a scripted model. `make test-pi` runs this; the file's name keeps it out of `make test`."""

import json
import os
import pty
import select
import subprocess

import pytest

from holdgate.infra.demo.responses import ToolCall
from holdgate.infra.kafka.ports import free_port
from tests.harness.pi_install import pi_command
from tests.infra.hooks.machine import Machine
from tests.support.gate import clean_environment
from tests.support.provider import Script, Shape
from tests.support.waiting import eventually, in_background

pytestmark = pytest.mark.timeout(900)  # the first run installs pi

STREAM = Shape("chat", True)


class Turns(Script):
    """A model that makes its calls once, and then only talks."""

    @property
    def reply(self):
        return self._calls if len(self.requests) == 1 else STREAM.reply(text="All done.")

    @reply.setter
    def reply(self, calls):
        self._calls = calls


class Pi:
    def __init__(self, command, machine, provider):
        self._command, self.machine, self._provider = command, machine, provider
        self.project = machine.home / "project"
        self.project.mkdir()

    def prepare(self, *commands, url=None, key="dummy"):
        """Scripts the model to run these shell commands. Gives the options that start pi."""
        self.script = Turns(STREAM.reply(*(ToolCall("bash", {"command": text}) for text in commands)))
        self._provider.scripts[self.script.token] = self.script
        endpoint = {"baseUrl": f"{url or self._provider.url}/v1", "api": "openai-completions"}
        models = self.machine.home / ".pi/agent/models.json"
        models.parent.mkdir(parents=True, exist_ok=True)
        models.write_text(
            json.dumps({"providers": {"gate": endpoint | {"apiKey": key, "models": [{"id": "m1"}]}}})
        )
        return {
            "args": [
                *self._command,
                "--provider",
                "gate",
                "--model",
                "m1",
                "--no-session",
                self.script.token,
            ],
            "env": clean_environment(self.machine.home, PI_OFFLINE="1", TERM="xterm"),
            "cwd": self.project,
        }

    def print(self, *commands, **model):
        """Runs pi in print mode, and gives the tools' results as the model got them."""
        options = self.prepare(*commands, **model)
        options["args"].append("-p")
        done = subprocess.run(**options, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90)
        assert (done.returncode, done.stdout.strip()) == (0, "All done."), done.stderr
        messages = json.loads(self.script.requests[-1].body)["messages"]
        return [message["content"] for message in messages if message["role"] == "tool"]

    def files(self):
        return sorted(file.name for file in self.project.iterdir())


@pytest.fixture
def pi(gate, tmp_path):
    return Pi(pi_command(), Machine(tmp_path), gate.provider)


def test_the_extension_allows_one_call_and_blocks_another(gate, org, pi):
    pi.machine.install("pi", gate.api_url, org.agent)
    (pi.project / "precious").touch()
    _, blocked = pi.print("touch made", "unlink precious")
    assert pi.files() == ["made", "precious"]
    assert "agents may not delete" in blocked
    assert sorted(row["outcome"] for row in org.audit(2)) == ["allowed", "rejected"]


def test_the_extension_blocks_when_holdgate_is_down(pi):
    pi.machine.install("pi", f"http://127.0.0.1:{free_port()}")
    (blocked,) = pi.print("touch made")
    assert "cannot reach" in blocked
    assert pi.files() == []


@pytest.mark.parametrize("route", ["proxy", "extension"])
def test_a_held_call_completes_once_approved(gate, org, pi, route):
    model = {"url": gate.proxy_url, "key": org.agent} if route == "proxy" else {}
    if route == "extension":
        pi.machine.install("pi", gate.api_url, org.agent)
    results = in_background(pi.print, "mkdir made", **model)
    (approval,) = org.pending(1)
    assert pi.files() == []
    org.decide(approval, "approve")
    results.result(60)
    assert pi.files() == ["made"]


@pytest.mark.parametrize(
    ("keys", "outcome", "files"), [(b"\r", "approved", ["made"]), (b"\x1b[B\r", "denied", [])]
)
def test_a_person_at_the_terminal_is_asked(gate, org, pi, keys, outcome, files):
    pi.machine.install("pi", gate.api_url, org.agent)
    ours, theirs = pty.openpty()
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return text in screen

    with subprocess.Popen(**pi.prepare("mkdir made"), stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            eventually(lambda: shows(b"Yes"), "the prompt", 60)
            os.write(ours, keys)
            eventually(lambda: shows(b"All done."), "the end of the turn")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert pi.files() == files
    assert [row["outcome"] for row in org.audit(1, outcome=outcome)] == [outcome]
