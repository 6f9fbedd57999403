"""What reaches an MCP server, and what its client and the audit are told."""

import json

import pytest

from holdgate.engine.masking import MASK
from tests.support.mcp import CREDENTIAL, HttpClient, Raw, event_of, status_of, stream_of, text_of, tool
from tests.support.org import SMALL, policy_of
from tests.support.waiting import eventually, in_background

CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%s}'
SMUGGLED = {
    "a batch": b"[%s]" % (CALL % b'{"name":"look"}'),
    "a repeated name": CALL % b'{"name":"purge","name":"look"}',
    "a repeated argument": CALL % b'{"name":"look","arguments":{"a":{"secret-key":1,"secret-key":2}}}',
    "a repeated method": b'{"jsonrpc":"2.0","id":1,"method":"tools/call","method":"ping"}',
    "an escaped repeat": CALL % b'{"name":"look","n\\u0061me":"purge"}',
    "another case": CALL % b'{"name":"look","Name":"purge"}',
    "a long s": CALL % '{"name":"look","argument\u017f":{}}'.encode(),
    "an answer that is a call": b'{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call"}',
    "no id": b'{"jsonrpc":"2.0","method":"tools/call","params":{"name":"look"}}',
    "a name that is a list": CALL % b'{"name":["purge"]}',
    "arguments as text": CALL % b'{"name":"look","arguments":"{}"}',
    "two messages": CALL % b'{"name":"look"}' + CALL % b'{"name":"purge"}',
    "UTF-16": (CALL % b'{"name":"purge"}').decode().encode("utf-16"),
    "deep nesting": CALL % (b'{"name":"look","arguments":{"a":%s}}' % (b"[" * 5000 + b"]" * 5000)),
    "an unknown method": b'{"jsonrpc":"2.0","id":1,"method":"tools/Call","params":{"name":"purge"}}',
    "an unknown notification": b'{"jsonrpc":"2.0","method":"tools/run"}',
}


def executions(org, count):
    """Of the oldest call first, once that many have been reported on."""

    def reported():
        rows = org.audit(count)[::-1]
        return sum(row["duration_ms"] is not None for row in rows) >= count and rows

    return eventually(reported, "the reports")


def test_each_verdict(any_client, org, server):
    client = any_client
    assert text_of(client.call("look", {"n": 1})) == "did look"

    rejected = client.call("purge")
    assert status_of(rejected) == "rejected" and "nothing is purged" in text_of(rejected)
    assert rejected["result"].get("resultType") == ("complete" if client.modern else None)

    assert status_of(client.call("mail", {"to": "bob", "subject": "hi"})) == "ran"

    approval, answer, _ = client.hold("pay", {"n": 2}, _meta={"progressToken": "p"})
    assert (approval["source"], approval["upstream"], approval["calls"][0]["arguments"]) == (
        "mcp",
        "shop",
        {"n": 2},
    )
    org.decide(approval, "approve")
    assert text_of(answer.result()) == "did pay"

    approval, answer, _ = client.hold("pay", {"n": 2})
    org.decide(approval, "deny", reason="not twice")
    assert status_of(answer.result()) == "denied" and "not twice" in text_of(answer.result())

    assert [call["arguments"] for call in server.calls] == [{"n": 1}, {"to": MASK, "subject": "hi"}, {"n": 2}]
    org.audit(1, outcome="denied")
    assert [(row["tool"], row["outcome"], row["execution"]) for row in executions(org, 3)] == [
        ("look", "allowed", "ran"),
        ("purge", "rejected", None),
        ("mail", "redacted", "ran"),
        ("pay", "approved", "ran"),
        ("pay", "denied", None),
    ]


def test_a_held_call_gets_progress_only_if_it_asks_and_is_cancelled_for_good(any_client, org, server):
    client = any_client
    approval, _, id = client.hold(_meta={"progressToken": 7})
    if not isinstance(client, HttpClient):
        eventually(lambda: client.notifications, "progress")
    client.cancel(id)
    eventually(lambda: org.status(approval) == "abandoned", "the hold to end")
    org.decide(approval, "approve", expect=409)
    first = eventually(lambda: client.notifications, "progress")[0]
    assert (first["method"], first["params"]["progressToken"]) == ("notifications/progress", 7)

    client.notifications.clear()
    approval, answer, _ = client.hold()
    org.decide(approval, "deny")
    assert status_of(answer.result()) == "denied"
    assert (server.calls, client.notifications) == ([], [])


def test_hanging_up_cancels_only_in_the_new_era(client, org, server):
    with HttpClient(org, modern=True).calling("pay"):
        (approval,) = org.pending(1)
    eventually(lambda: org.status(approval) == "abandoned", "the hold to end")

    with client.calling("pay"):
        (approval,) = org.pending(1)
    eventually(lambda: not org.pending(1)[0]["attached"], "the client to be missed")
    org.decide(approval, "approve")
    assert (org.audit(1, outcome="approved")[0]["execution"], server.calls) == (None, [])
    assert status_of(client.call("pay")) == "ran"


def test_a_cancellation_that_overtakes_its_call_still_stops_it(client, org, server):
    for id, name in enumerate(("look", "pay"), 1):
        client.cancel(id)
        assert "cancelled" in text_of(client.call(name))
    assert (server.calls, org.approvals()) == ([], [])


def test_racing_repeats_share_one_approval_and_one_run(client, org, server):
    approval, first, _ = client.hold("pay", {"a": 1, "b": 2})
    spellings = ({"a": 1, "b": 2}, {"b": 2, "a": 1}) * 3
    answers = [first, *(in_background(client.call, "pay", each) for each in spellings)]
    facts = lambda: org.gate.api("GET", "/audit/export", org.auditor).text.count("the call was made again")  # noqa: E731
    eventually(lambda: facts() == 6, "all to wait")
    org.decide(approval, "approve")
    assert sorted(status_of(each.result()) for each in answers) == ["ran"] + ["refused"] * 6
    assert len(server.calls) == len(org.approvals()) == 1


def test_nothing_that_reads_two_ways_reaches_the_server(client, org, server):
    for what, body in SMUGGLED.items():
        response = client.post(body)
        assert "error" in response.json() and "secret-key" not in response.text, what
        assert response.status_code == (200 if what == "an unknown method" else 400), what
    assert server.seen == []
    assert {row["outcome"] for row in org.audit(len(SMUGGLED) - 2)} == {"refused"}


@pytest.mark.parametrize("modern", [False, True])
def test_a_header_that_disagrees_with_the_body_is_refused(client, org, server, modern):
    server.tools = [tool("look", region={"type": "string", "x-mcp-header": "Place"})]
    client = HttpClient(org, modern=modern)
    client.ask("tools/list")
    for extra in (
        {"mcp-name": "purge"},
        {"mcp-name": "=?base64?cHVyZ2U=?="},
        {"mcp-method": "ping"},
        {f"mcp-param-{number}": "eu" for number in range(9)} | {"mcp-param-place": "eu"},
        {"mcp-param-place": "us"},
        {"mcp-param-place": "eu", "mcp-param-other": "unseen"},
    ):
        client.extra = extra
        response = client.post(
            client.message("tools/call", name="look", arguments={"region": "eu", "note": "us"})
        )
        assert (response.status_code, response.json()["error"]["code"]) == (400, -32020), extra
    client.extra = {"mcp-method": "tools/call", "mcp-name": "purge"}
    assert client.ask("ping")["error"]["code"] == -32020
    assert len(server.seen) == 1


@pytest.mark.parametrize("listed", [True, False])
def test_masking_rewrites_the_headers_that_copy_an_argument(client, org, server, listed):
    copied = {name: {"type": "string", "x-mcp-header": f"X{name}"} for name in ("to", "subject")}
    server.tools, client = [tool("mail", **copied)], HttpClient(org, modern=True)
    if listed:
        client.ask("tools/list")
    client.extra = {"mcp-param-xto": "=?base64?YsO2Yg==?=", "mcp-param-xsubject": "hi"}
    assert status_of(client.call("mail", {"to": "böb", "subject": "hi"})) == "ran"
    headers = server.seen[-1].headers
    assert (headers["mcp-param-xto"], headers["mcp-param-xsubject"]) == (MASK, "hi")


def test_an_allowed_call_arrives_unchanged_with_only_the_servers_credential(client, org, server):
    body = CALL % b'{ "name": "look", "arguments": {"n": 1.10000000000000000001e400} }'
    client.extra = {"cookie": "a=b", "x-api-key": org.agent, "user-agent": org.agent}
    quoted = " ".join(CREDENTIAL.replace("-", dash) for dash in ("-", r"\u002D", r"\\u002d"))
    server.answers["tools/call"] = lambda _: Raw(
        b'{"id":1,"result":{"content":[{"text":"%s"}]}}' % quoted.encode()
    )
    assert text_of(client.send(body)) == "[credential] [credential] [credential]"
    (seen,) = server.seen
    assert (seen.body, seen.headers["authorization"]) == (body, f"Bearer {CREDENTIAL}")
    assert org.agent not in str(seen.headers) and "cookie" not in seen.headers


def test_an_approval_covers_each_round_that_the_server_asks_for_once(any_client, org, server):
    client, ordinary = any_client, server.answers["tools/call"]
    server.answers["tools/call"] = lambda call: (
        ordinary(call)
        if "inputResponses" in call["params"]
        else {"resultType": "input_required", "requestState": "s"}
    )
    approval, answer, _ = client.hold("pay", {"n": 1})
    org.decide(approval, "approve")
    assert answer.result()["result"]["requestState"] == "s"

    def is_asked_about(arguments, state):
        approval, answer, _ = client.hold("pay", arguments, requestState=state, inputResponses={})
        org.decide(approval, "deny")
        return status_of(answer.result()) == "denied"

    assert is_asked_about({"n": 1000}, "s") and is_asked_about({"n": 1}, "forged")
    assert status_of(client.call("purge", {"n": 1}, requestState="s", inputResponses={})) == "rejected"
    assert text_of(client.call("pay", {"n": 1}, requestState="s", inputResponses={})) == "did pay"
    assert is_asked_about({"n": 1}, "s")
    assert len(server.calls) == 2
    eventually(lambda: org.audit(1, outcome="approved")[0]["execution"] == "ran", "the last round's report")


def test_a_later_round_is_masked_too(client, server):
    server.answers["tools/call"] = lambda _: {"resultType": "input_required", "inputRequests": {}}
    client.call("mail", {"to": "bob"})
    client.call("mail", {"to": "bob"}, inputResponses={})
    assert [call["arguments"] for call in server.calls] == [{"to": MASK}] * 2


def test_the_audit_says_how_each_call_went_and_never_its_result(client, org, server, gate):
    answers = {
        "ran": stream_of(
            event_of(method="notifications/message"), event_of(id=1, result={"content": "the-result"})
        ),
        "failed": Raw(json.dumps({"id": 2, "result": {"isError": True, "content": "the-result"}}).encode()),
        "unknown": Raw(b"the-result", 500),
    }
    for answer in answers.values():
        server.answers["tools/call"] = lambda _, answer=answer: answer
        client.call("look")
    assert [row["execution"] for row in executions(org, 3)] == list(answers)
    assert client.notifications == [{"jsonrpc": "2.0", "method": "notifications/message"}]
    exported = gate.api("GET", "/audit/export", org.auditor).text
    assert exported.count('"execution"') == 3 and "the-result" not in exported


def test_floors_limits_and_grants_apply(client, org, server):
    org.set_policy(
        policy_of(
            {"tool": "look", "limit": {"max": 1, "window": "1h"}, "verdict": "reject"},
            {"tool": "pay", "verdict": "ask"},
        )
    )
    assert [status_of(client.call("look")) for _ in range(2)] == ["ran", "rejected"]
    floored, _, _ = client.hold("write_file", {"path": "~/.claude/settings.json"})
    assert not floored["grantable"]
    org.decide(floored, "deny")
    approval, answer, _ = client.hold()
    org.decide(approval, "approve", grant={"uses": 1})
    assert status_of(answer.result()) == status_of(client.call("pay", {"n": 5})) == "ran"
    assert len(server.calls) == 3


def test_sources_keep_two_entrances_from_counting_twice(client, org, gate):
    limit = {"tool": SMALL.name, "limit": {"max": 1, "window": "1h"}, "verdict": "reject", "sources": ["mcp"]}
    org.set_policy(policy_of(limit, {"tool": SMALL.name, "sources": ["check"], "verdict": "reject"}))
    assert [org.call(SMALL).status_code for _ in range(2)] == [200, 200]
    assert gate.api("POST", "/check", org.agent, json={"tool": SMALL.name}).json()["decision"] == "deny"
    assert [status_of(client.call(SMALL.name)) for _ in range(2)] == ["ran", "rejected"]


def test_a_key_that_is_revoked_while_it_waits_runs_nothing(client, org, server, gate):
    key = gate.new_key("agent", org.name, "other")
    gate.settle()
    approval, answer, _ = HttpClient(org, key=key["key"]).hold()
    gate.api("DELETE", f"/keys/{key['id']}", expect=200)
    gate.settle()
    org.decide(approval, "approve")
    assert "revoked" in text_of(answer.result()) and server.calls == []
