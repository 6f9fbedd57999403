"""Records what this release stores, for every later release to open: `python -m tests.formats.record`.

It replaces the newest generation's recording, so raise `GENERATION` first if that one has been released.
Its master key guards nothing but the made-up calls here.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from holdgate.infra.demo.responses import ToolCall
from holdgate.schemas.generations import GENERATION
from tests.support.gate import Gate
from tests.support.judge import Judge
from tests.support.mcp import HttpClient, Server, tool
from tests.support.org import FORBIDDEN, LARGE, PAYMENTS, SMALL, policy_of
from tests.support.provider import Provider, Reply

TEAM = policy_of({"tool": "wire", "verdict": "ask", "approvals": 2}, {"tool": "Bash.git", "verdict": "judge"})
GRANT = {"when": "args.amount < 6000", "tools": [LARGE.name]}
CHECK = {
    "harness": "pi",
    "tool": "bash",
    "arguments": {"command": "git status"},
    "attended": True,
    "cwd": "/shop",
    "lease": True,
    "links": {"/shop": ["/srv/shop"]},
}


def make_traffic(gate):
    """At least one of each kind of event and control change that needs no identity provider."""
    org = gate.new_org({"inspectors": PAYMENTS["inspectors"] + TEAM["inspectors"]})
    gate.api("PUT", "/judge", org.admin, 200, json={"mode": "decide"})
    gate.api("PUT", "/judge/kill-switch", expect=200, json={"on": False})
    gate.api("DELETE", f"/keys/{gate.new_key('agent', org.name, 'old')['id']}", expect=200)
    hook = gate.api("POST", "/notifications/webhooks", org.admin, 201, json={"url": gate.provider.url}).json()
    gate.api("DELETE", f"/notifications/webhooks/{hook['id']}", org.admin)
    org.call(SMALL, FORBIDDEN)
    org.send(Reply(b"<html>"))
    gate.api("POST", "/check", org.agent, 200, json=CHECK)
    approval, _ = org.hold(lambda: org.call(ToolCall("wire", {"to": "acme"})))
    org.decide(approval, "approve")
    org.decide(approval, "deny", reason="not today")
    grant = org.decide(org.hold()[0], "approve", grant=GRANT).json()["grant"]
    org.call(LARGE)
    gate.api("DELETE", f"/grants/{grant}", org.operator, 200)
    with Server() as server:
        server.add_to(org)
        client = HttpClient(org)
        for description in ("", "changed"):
            server.tools = [tool(SMALL.name, description)]
            client.ask("tools/list")
        gate.api("POST", "/mcp/shop/accept", org.admin, 200)
        server.answers["tools/call"] = lambda _: {"resultType": "input_required", "requestState": "s"}
        approval, answer, _ = client.hold(LARGE.name, LARGE.arguments)
        org.decide(approval, "approve")
        answer.result()
        client.call(LARGE.name, LARGE.arguments, requestState="s")
    gate.api("DELETE", "/mcp/shop", org.admin, 200)
    upstream = {"name": "own", "kind": "openai", "url": gate.provider.url, "credential": "dummy"}
    gate.api("POST", "/upstreams", org.admin, 201, json=upstream)
    gate.api("DELETE", "/upstreams/own", org.admin, 200)
    return org


def record(folder):
    with (
        Provider() as provider,
        Judge() as judge,
        Gate(provider, judge_url=judge.url, webhook_allow_private=True) as gate,
    ):
        org = make_traffic(gate)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        gate.cli("audit", "export", "--output", folder / "export.jsonl", token=org.auditor)
        gate.cli("backup", folder, "--data-dir", gate.data_dir, token=False)
        shown = {
            "org": org.name,
            "approvals": org.approvals(),
            "grants": gate.api("GET", "/grants").json()["items"],
        }
        (folder / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")
        gate.stop()
        shutil.copy(gate.data_dir / "audit.pub", folder)
        with closing(sqlite3.connect(gate.data_dir / "log.sqlite")) as log:
            log.execute("VACUUM INTO ?", (str(folder / "log.sqlite"),))


if __name__ == "__main__":
    record(Path(__file__).parent / f"v{GENERATION}")
