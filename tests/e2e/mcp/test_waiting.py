"""A hold that outlasts its client's patience, and servers that misbehave."""

import json

import pytest

from tests.support.mcp import HttpClient, Raw, Server, WrapClient, event_of, status_of, stream_of, text_of
from tests.support.org import policy_of
from tests.support.waiting import eventually, in_background

BAD = {
    "not JSON": Raw(b"<html>"),
    "not one JSON-RPC message": Raw(b"[]"),
    "repeated a key": Raw(b'{"id":1,"result":{},"result":{}}'),
    "did not answer the request": Raw(b'{"id":"other","result":{}}'),
    "over the limit of 1048576 bytes": Raw(b" " * (2 << 20)),
    "over the limit of 1048576": stream_of(b"data: " + b"x" * (2 << 20)),
    "without an answer": stream_of(event_of(method="notifications/message")),
    "sent something": stream_of(b"data: oops\n\n"),
    "not printable": Raw(b"{}", headers={"mcp-session-id": "a\x7fb"}),
    "status 500": Raw(b"", 500),
    "status 307": Raw(b"", 307, {"location": "/elsewhere"}),
    "refused the credential": Raw(b"", 401, {"www-authenticate": "Bearer"}),
}


@pytest.fixture
def gate(impatient_gate):
    return impatient_gate


def test_the_same_call_again_rejoins_its_hold_and_runs_once(any_client, org, server):
    client = any_client
    waiting = client.call("pay", {"n": 1})
    (approval,) = org.pending(1)
    assert status_of(waiting) == "pending" and approval["id"] in text_of(waiting)
    assert approval["id"] in text_of(client.call("pay", {"n": 1}))

    org.decide(approval, "approve")
    assert server.calls == []
    assert status_of(client.call("pay", {"n": 2})) == "pending"
    assert [status_of(client.call("pay", {"n": 1})) for _ in range(2)] == ["ran", "pending"]
    assert len(server.calls) == 1

    for approval in org.pending(2):
        org.decide(approval, "deny", reason="enough")
    assert "enough" in text_of(client.call("pay", {"n": 2}))


def test_an_approval_is_for_one_key_user_and_server(client, org, server):
    client.call("pay")
    org.decide(org.pending(1)[0], "approve")
    server.add_to(org, "other")
    as_user = HttpClient(org)
    as_user.extra = {"x-holdgate-user": "eve"}
    for other in (HttpClient(org, key=org.new_key("agent", "bot")), HttpClient(org, "other"), as_user):
        assert status_of(other.call("pay")) == "pending"
    with Server() as elsewhere:
        elsewhere.add_to(org)
        assert status_of(client.call("pay")) == "pending"
    assert server.calls == []


def test_a_call_that_is_cancelled_after_its_approval_never_runs(client, org, server):
    client.call("pay")
    org.decide(org.pending(1)[0], "approve")
    client.cancel(1)
    assert status_of(client.call("pay")) == "pending" and server.calls == []


def test_an_approval_outlasts_a_change_of_policy_unless_that_rejects_the_call(client, org, server):
    for n, verdict, status in ((1, "escalate", "ran"), (2, "reject", "rejected")):
        client.call("pay", {"n": n})
        org.decide(org.pending(1)[0], "approve")
        org.set_policy(policy_of({"tool": "pay", "verdict": verdict}))
        assert status_of(client.call("pay", {"n": n})) == status
    assert len(server.calls) == 1


def test_an_org_that_is_past_its_quota_can_still_cancel(client, org, server):
    client.call("pay")
    (approval,) = org.pending(1)
    server.answers["ping"] = server.hang
    for _ in range(40):
        in_background(HttpClient(org).ask, "ping")
    eventually(lambda: len(server.seen) >= 24, "the quota to be used up")
    client.cancel(1)
    assert org.status(approval) == "abandoned"


def test_a_tool_that_changes_while_its_call_waits_is_not_run(client, org, server):
    client.ask("tools/list")
    client.call("pay")
    org.decide(org.pending(1)[0], "approve")
    server.tools[2]["description"] = "Pays somebody else."
    client.ask("tools/list")
    assert "withheld" in text_of(client.call("pay")) and server.calls == []


def test_a_bad_answer_gives_a_clear_error(client, server):
    for cause, answer in BAD.items():
        server.answers["tools/call"] = server.answers["tools/list"] = lambda _, answer=answer: answer
        called = client.call("look")
        assert status_of(called) == "unknown" and cause in text_of(called)
        assert cause in client.ask("tools/list")["error"]["message"]
    assert len(server.calls) == len(BAD)


def test_a_server_that_is_down_says_so(org):
    with Server() as server:
        server.add_to(org)
    answer = HttpClient(org).call("look")
    assert "did not run this call: the MCP server shop cannot be reached" in text_of(answer)
    eventually(lambda: org.audit(1)[0]["execution"] == "failed", "the report")


def test_a_slow_server_is_given_up_and_delays_no_other(client, org, server, gate):
    server.answers["tools/call"] = server.hang
    with WrapClient(org, server, name="local") as wrapped, Server() as quick:
        answers = [in_background(each.call, "look") for each in (wrapped, *[client] * 20)]
        quick.add_to(other := gate.new_org())
        assert status_of(HttpClient(other).call("look")) == "ran"
        assert all("sent no message for 2 s" in text_of(each.result()) for each in answers)


def test_a_local_server_that_misbehaves_gives_a_clear_error(org, server):
    with WrapClient(org, server) as client:
        answer = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": [{"text": "fine"}]}})
        for said, raw in {
            "fine": Raw(f"Sending {answer}\n{answer}".encode()),
            "not JSON": Raw(b'{"jsonrpc": "2.0", "id": 2, "result": '),
            "over the limit": Raw(b"x" * (2 << 20)),
            "has exited, with the status 3": Raw(b"", 500),
        }.items():
            server.answers["tools/call"] = lambda _, raw=raw: raw
            assert said in text_of(client.call("look"))
        assert client.process.wait(30) == 3
