"""MCP's clients, against the reference filesystem server under `wrap`, and against a remote one."""

import json
import threading

import pytest

from holdgate.infra.demo.responses import ToolCall
from holdgate.infra.demo.server import HOLDGATE
from tests.real.install import MCP_MODULES, PYTHON
from tests.real.mcp_programs import NODE, remote_server, run
from tests.real.policy import NOTE, REJECTION
from tests.real.programs import AGENTS, CLAUDE_CODE, Framework
from tests.support.org import bearer, policy_of
from tests.support.waiting import eventually, in_background

POLICY = policy_of(
    {"tool": "files.move_file", "verdict": "reject"},
    {"tool": "write_file", "when": "args.content == 'reject'", "verdict": "reject", "summary": REJECTION},
    {"tool": "write_file", "when": "args.content != 'allow'", "verdict": "escalate"},
)
FATES = ("allow", "reject", "approve", "deny")
CLIENTS = {
    "python": [PYTHON, "-B", AGENTS / "on_mcp.py", "client"],
    "typescript": [NODE, AGENTS / "on_mcp.cjs", "client"],
    "typescript-new-era": [NODE, AGENTS / "on_mcp.cjs", "auto"],
    "typescript-sdk-1": [NODE, AGENTS / "on_mcp.cjs", "sdk"],
}


class OpenaiAgents(Framework):
    def __init__(self, server):
        super().__init__("openai-agents", "on_mcp.py", "responses", stream=False)
        self._server = server

    def command(self, prompt):
        return [PYTHON, "-B", self._file, "agent", json.dumps(self._server), prompt]


@pytest.fixture
def org(gate):
    return gate.new_org(POLICY)


@pytest.fixture(scope="module")
def remote_port():
    with remote_server("files_server.py") as port:
        yield port


@pytest.fixture(params=["wrap", "remote"])
def server(request, gate, org, desk):
    """As a client's settings describe it."""
    if request.param == "remote":
        url = f"http://127.0.0.1:{request.getfixturevalue('remote_port')}/mcp"
        gate.cli("mcp", "add", "files", "--url", url, "--org", org.name)
        return {"url": f"{gate.proxy_url}/mcp/files", "headers": bearer(org.agent)}
    reference = [NODE, str(MCP_MODULES / ".bin" / "mcp-server-filesystem"), str(desk.project)]
    return {
        "command": HOLDGATE[0],
        "args": [*HOLDGATE[1:], "mcp", "wrap", "files", "--", *reference],
        "env": {"HOLDGATE_URL": gate.api_url, "HOLDGATE_TOKEN": org.agent},
    }


@pytest.fixture
def operator(org):
    """Does with each held call what its content says."""
    leaving = threading.Event()

    def decide():
        while not leaving.wait(0.1):
            for approval in org.approvals(status="pending"):
                org.decide(approval, approval["calls"][0]["arguments"]["content"], reason=NOTE)

    deciding = in_background(decide)
    yield
    leaving.set()
    deciding.result()


def writes(desk, fates=FATES):
    return [{"path": str(desk.project / fate), "content": fate} for fate in fates]


def settings_of(server):
    return json.dumps({"mcpServers": {"files": {"type": "http" if "url" in server else "stdio", **server}}})


def assert_each_fate(desk, results):
    said = ["Successfully wrote", REJECTION, "Successfully wrote", NOTE]
    assert len(results) == len(said) and all(map(str.__contains__, results, said)), results
    assert desk.files() == ["allow", "approve"]
    expected = {("allowed", "ran"), ("rejected", None), ("approved", "ran"), ("denied", None)}
    eventually(
        lambda: {(row["outcome"], row["execution"]) for row in desk.org.audit(4)} == expected, "the audit", 20
    )


@pytest.mark.parametrize("client", CLIENTS)
def test_an_official_client(desk, server, operator, client):
    done = run(desk.project, *CLIENTS[client], json.dumps(server), json.dumps(writes(desk)))
    assert done.returncode == 0, done.stdout + done.stderr
    tools, *results = map(json.loads, done.stdout.splitlines())
    assert "write_file" in tools and "move_file" not in tools
    assert_each_fate(desk, results)


def test_the_inspector(desk, server, operator):
    inspector = [
        "mcp-inspector",
        "--cli",
        "--config",
        desk.write("mcp.json", settings_of(server)),
        "--server",
        "files",
    ]
    calls = [
        ["--method", "tools/call", "--tool-name", "write_file", "--tool-arg", *map("=".join, each.items())]
        for each in writes(desk)
    ]
    done = [run(desk.home, *inspector, *call) for call in calls]
    assert_each_fate(desk, [each.stdout + each.stderr for each in done])


def test_claude_code(desk, server, operator):
    desk.set_up(CLAUDE_CODE, "mcp")
    flags = ["mcp__files", "--mcp-config", desk.write("mcp.json", settings_of(server))]
    turns = [ToolCall("mcp__files__write_file", each) for each in writes(desk)]
    running = desk.start(*turns, flags=flags)
    running.process.wait(150)
    assert_each_fate(desk, running.finish().model.results)


def test_openai_agents(desk, server, operator):
    desk.set_up(OpenaiAgents(server), "mcp")
    running = desk.start(*(ToolCall("write_file", each) for each in writes(desk)))
    running.process.wait(150)
    assert_each_fate(desk, running.finish().model.results)


def test_a_default_typescript_client_is_answered_before_it_gives_up_and_rejoins(desk, org, server):
    command = [*CLIENTS["typescript"], json.dumps(server), json.dumps(writes(desk, ["slow"]))]
    waiting = run(desk.project, *command)
    (approval,) = org.pending(1)
    assert waiting.returncode == 0 and approval["id"] in waiting.stdout
    org.decide(approval, "approve")
    assert desk.files() == []
    assert "Successfully wrote" in run(desk.project, *command).stdout and desk.files() == ["slow"]
