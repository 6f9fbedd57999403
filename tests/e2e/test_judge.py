import json
import secrets
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdgate.infra.demo.responses import ToolCall
from tests.support.gate import Gate
from tests.support.judge import Judge
from tests.support.org import bearer, policy_of
from tests.support.provider import SHAPES
from tests.support.waiting import eventually, in_background, stay_within_one_day

POLICY = policy_of(
    {"tool": "Bash.ls", "verdict": "allow"},
    {"tool": "Bash.git", "verdict": "judge"},
    {"tool": "Bash.grep", "verdict": "judge"},
    {"tool": "Bash.w*", "verdict": "judge"},
    {"tool": "transfer_usd", "arg_gt": {"amount": 1000}, "verdict": "escalate"},
    {"tool": "send_email", "verdict": "redact"},
)


@pytest.fixture(scope="module")
def judge():
    with Judge() as judge:
        yield judge


@pytest.fixture(scope="module")
def gate(provider, log, judge):
    """On Kafka, with a second API."""
    flags = {
        "judge_url": judge.url,
        "judge_timeout": "5s",
        "variables": {"HOLDGATE_JUDGE_KEY": "dummy-judge-key"},
    }
    with Gate(provider, log, roles=log and ("worker", "api", "api-2", "llmproxy"), **flags) as gate:
        yield gate


@pytest.fixture
def org(gate):
    org = gate.new_org(POLICY)
    configure(org, mode="decide")
    return org


def configure(org, **settings):
    org.gate.api("PUT", "/judge", params={"org": org.name}, json=settings, expect=200)


def check(org, command, url=None, key=None, **fields):
    body = {"harness": "claude-code", "session_id": "session-7f3a", "call_id": "call-9", "tool": "Bash"}
    body |= {"arguments": {"command": command}, "cwd": "/home/carol/shop", "permission_mode": "default"}
    body |= {"attended": True, "tier": "interactive", **fields}
    response = org.gate.http.post(
        f"{url or org.gate.api_url}/api/v1/check", json=body, headers=bearer(key or org.agent)
    )
    assert response.status_code == 200, response.text
    return response.json()


def report(org, checked, outcome, expect=200):
    org.gate.api("POST", f"/check/{checked['id']}/outcome", org.agent, expect, json={"outcome": outcome})


def test_each_decision_and_its_row(gate, org):
    commands = ["ls", "pwd", "git status", "git commit -m x", "rm -rf /"]
    results = [check(org, command) for command in commands]
    assert [result["decision"] for result in results] == ["allow", "none", "allow", "ask", "deny"]
    assert (results[2]["reason"], results[3]["approval_id"], org.approvals()) == (
        "cleared by judge",
        None,
        [],
    )
    for _ in range(2):
        report(org, results[3], "denied")
    report(org, results[3], "approved", expect=409)
    org.audit(1, id=results[3]["id"], outcome="denied")  # the last of the events
    floor, denied, cleared, *_ = org.audit(5)
    assert (floor["rule"], denied["outcome"], denied["via"]) == ("destructive-floor", "denied", "harness")
    assert denied["judge"]["held"] == "not classified as a read"
    assert cleared["judge"].keys() >= {
        "mode",
        "choice",
        "risk",
        "confidence",
        "model",
        "question_pack",
        "latency_ms",
    }
    assert json.loads(gate.cli("replay", "--verify", "--json", token=org.auditor).stdout)["mismatches"] == 0
    assert check(org, "rm -rf /", key=gate.new_org().agent)["decision"] == "none"


def test_a_check_keeps_numbers_exact_and_asks_for_a_redaction(gate, org):
    body = b'{"tool": "transfer_usd", "arguments": {"amount": 1000.0000000000000001}}'
    assert gate.api("POST", "/check", org.agent, content=body).json()["decision"] == "ask"
    assert check(org, "", tool="send_email")["decision"] == "ask"


def test_where_nobody_can_be_asked_an_operator_decides(gate, org):
    checked = check(
        org, "git status", key=(key := org.new_key("agent", "cron", tier="background")), attended=False
    )
    assert (checked["decision"], checked["judge"]["held"]) == ("ask", "unattended")
    gate.api("POST", f"/check/{checked['id']}/outcome", key, 409, json={"outcome": "approved"})
    gate.api("GET", f"/check/{checked['id']}", org.agent, 404)
    assert gate.api("GET", f"/check/{checked['id']}?wait=100ms", key).json()["decision"] == "ask"
    waiting = in_background(gate.api, "GET", f"/check/{checked['id']}?wait=30s", key)
    org.decide({"id": checked["approval_id"]}, "approve")
    assert waiting.result(20).json()["decision"] == "allow"
    assert check(org, "git status", key=key)["judge"]["held"] == "unattended"  # the key caps the tier


@pytest.mark.parametrize(
    "fault", [{"status": 429}, {"status": 500}, {"body": b"<html>"}, {"confidence": None}], ids=str
)
def test_a_failing_judge_leaves_the_call_asking(org, judge, fault):
    judge.answer(when=(word := secrets.token_hex(4)), **fault)
    checked = check(org, f"grep {word} README.md")
    assert checked["decision"] == "ask"
    assert checked["judge"]["held"].startswith("judge ")


def test_a_slow_judge_delays_nobody_else(org, judge):
    judge.answer(when="slowly", delay=30)
    slow = in_background(check, org, "grep slowly README.md")
    eventually(
        lambda: any("slowly" in request.text for request in judge.requests[-1:]), "the judge to be asked"
    )
    assert check(org, "git status")["decision"] == "allow"
    assert not slow.done()
    assert (slow.result()["decision"], slow.result()["judge"]["held"]) == ("ask", "judge timed out")


def test_the_judge_gets_no_identity_or_secret_and_the_preview_is_exact(gate, org, judge):
    token = "ghp_" + "a1B2" * 9
    check(org, command := f"grep {token} /home/carol/shop/notes.txt")
    sent = judge.requests[-1]
    assert not [
        word
        for word in (token, org.name, org.agent, '"bot"', "carol", "session-7f3a", "call-9")
        if word in sent.text
    ]
    assert json.loads(gate.cli("judge", "preview", command, "--cwd", "/home/carol/shop").stdout) == sent.body


def test_both_caps_are_exact_under_concurrency(gate, org):
    configure(org, mode="decide", daily_cap=20, clear_cap=7)
    urls = [gate.url(role) for role in gate.roles if role.startswith("api")] or [gate.api_url]
    key = org.new_key("agent", "racer")  # an API that knows this key knows the caps
    stay_within_one_day(20)
    with ThreadPoolExecutor(10) as pool:
        results = list(pool.map(lambda n: check(org, "git status", urls[n % len(urls)], key), range(30)))
    counted = Counter(result["judge"].get("held", "cleared") for result in results)
    assert counted == {"cleared": 7, "clear cap reached": 13, "daily cap reached": 10}
    assert "Judged today: 20 of 20" in gate.cli("judge", "status", token=org.operator).stdout


def test_the_kill_switch(gate, org):
    gate.api("PUT", "/judge/kill-switch", org.admin, 403, json={"on": True})
    gate.cli("judge", "kill-switch", "on")
    try:
        assert check(org, "git status")["judge"]["held"] == "kill switch"
    finally:
        gate.cli("judge", "kill-switch", "off")
    assert check(org, "git status")["decision"] == "allow"


def test_warm_up_in_shadow_then_decide(gate, org):
    said = gate.cli("judge", "configure", "--mode", "shadow", token=org.admin).stdout
    assert "sent to 127.0.0.1" in said
    for _ in range(5):
        report(org, check(org, "wc -l a.txt"), "approved")
    configure(org, mode="decide")
    assert [check(org, command)["decision"] for command in ("wc -l b.txt", "whoami")] == ["allow", "ask"]
    org.audit(7)
    assert "Bash.wc\t6\t1\t5\t0\twarm\t5 of 5" in gate.cli("judge", "stats", token=org.auditor).stdout


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_floors_and_types_apply_to_proxy_traffic(org, shape):
    refused = org.send(
        shape.reply(ToolCall("run_shell_command", {"command": "ls; dd if=/dev/zero of=/dev/sda"})), shape
    )
    assert (refused.status_code, refused.json()["detail"].partition(":")[0]) == (403, "destructive floor")


def test_proxy_traffic_is_judged_but_never_cleared(gate, org):
    gate.settle()
    approval, answer = org.hold(lambda: org.call(ToolCall("bash", {"command": "git status"})))
    judged = eventually(lambda: org.approvals()[0]["calls"][0]["judge"], "the judge's answer")
    assert judged["held"] == "unattended"
    org.decide(approval, "approve")
    assert answer.result().status_code == 200


def test_a_rule_request_changes_nothing_until_an_admin_runs_it(gate, org):
    asked = gate.api(
        "POST", "/rule-requests", org.agent, 200, json={"tool": "Bash.pwd", "verdict": "judge"}
    ).json()
    assert check(org, "pwd")["decision"] == "none"
    gate.cli(*asked["command"].split()[1:], token=org.admin)
    assert [check(org, command)["decision"] for command in ("pwd", "ls")] == ["allow", "allow"]
