"""A user's scratch home folder and project, and a program at work in them."""

import os
import signal
import subprocess
from contextlib import suppress

from holdgate.infra.demo.server import HOLDGATE
from tests.real.install import node_folder
from tests.real.model import LAST_WORDS, Conversation
from tests.real.programs import Endpoint
from tests.support.gate import clean_environment
from tests.support.waiting import eventually

PATIENCE_S = 150


class Desk:
    def __init__(self, folder, org):
        self.org = org
        self.home, self._temporary = folder / "home", folder / "tmp"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self._temporary.mkdir()
        self._output = folder / "output"
        self.run = None

    def set_up(self, program, entrance, api_url=None, **variables):
        """Puts Holdgate in the program's way, by `hook` or by `proxy`, as its user would. `mcp` does neither."""
        gate = self.org.gate
        endpoint = (
            Endpoint(gate.proxy_url, self.org.agent) if entrance == "proxy" else Endpoint(gate.provider.url)
        )
        self.program, self.entrance = program, entrance
        self._environment = clean_environment(
            self.home,
            PATH=f"{program.modules / '.bin'}:{node_folder()}:{os.defpath}",
            TMPDIR=str(self._temporary),
            LANG="C.UTF-8",
            TERM="xterm-256color",
            **program.variables(endpoint),
            **variables,
        )
        for name, content in program.files(endpoint).items():
            self.write(name, content)
        if entrance == "hook":
            url = api_url or gate.api_url
            done = self.holdgate(
                "hook", "install", program.harness, "--url", url, HOLDGATE_TOKEN=self.org.agent
            )
            assert done.returncode == 0, done.stdout + done.stderr

    def write(self, name, content):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        return file

    def holdgate(self, *arguments, **variables):
        return self.command(*HOLDGATE, *arguments, **variables)

    def command(self, *arguments, **variables):
        return subprocess.run(
            arguments,
            env=self._environment | variables,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    def start(self, *turns, terminal=None, edit=None, flags=()):
        """Starts the program on a model that takes these turns. A string is a shell command."""
        model = Conversation([self.program.shell(turn) if isinstance(turn, str) else turn for turn in turns])
        model.edit = edit
        return self.start_on(model, terminal, flags)

    def start_on(self, model, terminal=None, flags=()):
        self.org.gate.provider.scripts[model.token] = model
        command = self.program.interactive_command if terminal else self.program.command
        with self._output.open("wb") as output:
            process = subprocess.Popen(
                [*command(model.token), *flags],
                env=self._environment,
                cwd=self.project,
                stdin=terminal.device if terminal else subprocess.DEVNULL,
                stdout=terminal.device if terminal else output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.run = Run(process, model, self._output, self)
        return self.run

    def files(self):
        return sorted(file.name for file in self.project.iterdir() if not file.name.startswith("."))

    def audited(self, count):
        """The type and outcome of each call in the audit, sorted, once that many have ended."""

        def ended():
            rows = self.org.audit(count)
            return all(row["outcome"] != "pending" for row in rows) and rows

        return sorted((row["type"], row["outcome"]) for row in eventually(ended, "the audit's outcomes"))

    def close(self):
        if self.run:
            self.run.signal(signal.SIGKILL)
            self.run.process.wait()
            print(self.run.output, self.run.model.results)  # pytest shows it if the test has failed


class Run:
    def __init__(self, process, model, output, desk):
        self.process, self.model, self._output = process, model, output
        self._org, self._entrance = desk.org, desk.entrance

    @property
    def output(self):
        return self._output.read_text(errors="replace")

    def held(self):
        """The one approval that the program is waiting for."""

        def pending():
            assert self.process.poll() is None, "the program ended, and nothing was held"
            return self._org.approvals(status="pending")

        (approval,) = eventually(pending, "a hold", PATIENCE_S)
        return approval

    def wait(self):
        """Until the program ends. It must not be left waiting for a further approval."""

        def ended():
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.5)
            assert not self._org.approvals(status="pending"), "a further approval is pending"
            return self.process.returncode is not None

        eventually(ended, "the program to end", PATIENCE_S)
        return self

    def finish(self):
        """Waits for the program, which must reach the model's last words."""
        self.wait()
        assert self.process.returncode == 0, f"the program exited with {self.process.returncode}"
        assert LAST_WORDS in self.output, "the program did not reach the end"
        return self

    def refusal(self):
        """What is said of the last call. A hook tells the model, which goes on. The proxy ends the turn."""
        if self._entrance == "hook":
            return self.finish().model.results[-1]
        assert LAST_WORDS not in self.wait().output, "nothing was refused"
        return self.output

    def signal(self, number):
        """To its process group, as a terminal would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)
