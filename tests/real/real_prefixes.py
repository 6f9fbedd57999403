"""A rule on `delete_*` covers an MCP server's tool, beneath the prefix that the harness gives its name."""

import sys

import pytest

from holdgate.infra.demo.responses import ToolCall
from tests.real.policy import REJECTION
from tests.real.programs import AGENTS, CLAUDE_CODE, CODEX_MODES, GEMINI, OPENCODE
from tests.support.org import policy_of

CODEX, _ = CODEX_MODES


def plain(prefix):
    return lambda tool: ToolCall(prefix + tool, {})


CLAUDE_WAY = (CLAUDE_CODE, ["claude", "mcp", "add", "crm", "--"], plain("mcp__crm__"))
CODEX_WAY = (CODEX, ["codex", "mcp", "add", "crm", "--"], lambda tool: CODEX.call(f"mcp__crm__{tool}"))
WAYS = {
    "claude-code-hook": ("hook", *CLAUDE_WAY),
    "claude-code-proxy": ("proxy", *CLAUDE_WAY),
    "codex-hook": ("hook", *CODEX_WAY),
    "codex-proxy": ("proxy", *CODEX_WAY),
    "gemini-hook": ("hook", GEMINI, ["gemini", "mcp", "add", "--scope", "user", "crm"], plain("mcp_crm_")),
}


def add_crm(desk, add_server):
    added = desk.command(*add_server, sys.executable, AGENTS / "crm_server.py", desk.project)
    assert added.returncode == 0, added.stdout + added.stderr


@pytest.mark.parametrize(("entrance", "program", "add_server", "call"), WAYS.values(), ids=WAYS)
def test_a_servers_tool_is_rejected_by_its_bare_name(desk, entrance, program, add_server, call):
    desk.set_up(program, entrance)
    add_crm(desk, add_server)
    assert REJECTION in desk.start(call("show_account"), call("delete_account")).refusal()
    assert desk.files() == ["show_account"]
    assert {outcome for _, outcome in desk.audited(2)} == {"allowed", "rejected"}


def test_opencodes_names_need_a_rule_that_allows_for_the_prefix(desk, org):
    """Nothing marks `crm_delete_account` as a server's tool, so `delete_*` does not reach it."""
    org.set_policy(policy_of({"tool": "*delete_*", "verdict": "reject", "summary": REJECTION}))
    desk.set_up(OPENCODE, "proxy")
    add_crm(desk, ["opencode", "mcp", "add", "crm", "--"])
    assert REJECTION in desk.start(*map(plain("crm_"), ("show_account", "delete_account"))).refusal()
    assert desk.files() == ["show_account"]
    assert desk.audited(2) == [("crm_delete_account", "rejected"), ("crm_show_account", "allowed")]
