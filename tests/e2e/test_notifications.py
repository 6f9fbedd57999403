"""Webhooks and Slack, against loopback stand-ins. Only the restart runs on both logs."""

import json

import pytest
from standardwebhooks import Webhook

from holdgate.infra.demo.responses import ToolCall
from tests.support import refunds
from tests.support.gate import Gate
from tests.support.mcp import HttpClient, Server, tool
from tests.support.org import PAYMENTS, SMALL, policy_of
from tests.support.receiver import Receiver
from tests.support.slack import BOT_TOKEN, CHANNEL, SIGNING_SECRET, TEAM, Slack, buttons, send_signed, words
from tests.support.waiting import eventually

CONSOLE = "http://127.0.0.1:1"
MARKED = ToolCall("transfer_usd", {"amount": 5000, "memo": "canary-memo"})


@pytest.fixture(scope="module")
def slack():
    with Slack() as slack:
        yield slack


def notifying_gate(provider, slack, kafka=None):
    flags = {"webhook_allow_network": "127.0.0.1/32", "slack_url": slack.url, "public_url": CONSOLE}
    return Gate(provider, kafka, no_platform_sees_arguments=True, **flags)


@pytest.fixture(scope="module")
def gate(provider, slack):
    with notifying_gate(provider, slack) as gate:
        yield gate


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def add_webhook(org, receiver, **fields):
    body = {"url": f"{receiver.url}/hook", **fields}
    return org.gate.api("POST", "/notifications/webhooks", org.admin, 201, json=body).json()


def listed(org):
    return org.gate.api("GET", "/notifications", org.admin, 200).json()


def hold_marked(org):
    return org.hold(lambda: org.call(MARKED))


def test_a_webhook_hears_of_new_approvals_signed_and_without_arguments(gate, org, receiver):
    org.decide(org.hold()[0], "deny")
    secret = add_webhook(org, receiver)["secret"]
    other = gate.new_org(PAYMENTS)
    other.decide(other.hold()[0], "deny")
    assert org.call(SMALL).status_code == 200
    approval, _ = hold_marked(org)
    org.decide(approval, "approve", reason="canary-note")

    pending, approved = (Webhook(secret).verify(r.body, r.headers) for r in receiver.delivered(2))
    assert (pending["type"], approved["type"]) == ("approval.pending", "approval.approved")
    assert pending["data"]["id"] == approved["data"]["id"] == approval["id"]
    assert pending["data"]["calls"][0]["tool"] == "transfer_usd"
    assert pending["data"]["url"] == f"{CONSOLE}/#/approvals/{approval['id']}?org={org.name}"
    assert approved["data"]["decided_by"] == "olga"
    assert "canary" not in json.dumps([pending, approved])
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 2
    assert secret not in json.dumps(listed(org))


def test_only_somebody_who_sees_arguments_has_them_sent(gate, org, receiver):
    body = {"url": receiver.url, "include_arguments": True}
    gate.api("POST", "/notifications/webhooks", expect=403, json=body, params={"org": org.name})
    add_webhook(org, receiver, include_arguments=True)
    org.decide(hold_marked(org)[0], "deny", reason="canary-note")
    pending, denied = (request.json["data"] for request in receiver.delivered(2))
    assert json.loads(pending["calls"][0]["arguments_text"]) == MARKED.arguments
    assert (denied["status"], denied["note"]) == ("denied", "canary-note")


def test_a_silent_webhook_delays_neither_a_decision_nor_another_webhook(org, receiver):
    with Receiver() as silent:
        silent.answering.clear()
        add_webhook(org, silent)
        add_webhook(org, receiver)
        approval, answer = org.hold()
        silent.received(1)
        org.decide(approval, "approve")
        assert answer.result(20).status_code == 200
        assert receiver.delivered(2)[1].json["type"] == "approval.approved"
        assert len(silent.requests) == 1


def test_a_redirect_is_not_followed_and_410_stops_a_webhook(org, receiver):
    receiver.status, receiver.answer_headers = 307, {"Location": f"{receiver.url}/elsewhere"}
    add_webhook(org, receiver)
    org.decide(org.hold()[0], "deny")
    receiver.received(1)
    receiver.status = 410
    eventually(lambda: listed(org)["webhooks"][0]["stopped"], "the webhook to stop")
    assert {request.path for request in receiver.requests} == {"/hook"}
    assert [request.status for request in receiver.requests].count(410) == 1
    assert listed(org)["webhooks"][0]["waiting"] == 0


def test_a_button_decides_and_the_message_shows_the_result(gate, org, slack):
    connection = slack.connect(org, users={"U1": "olga"})
    approval, answer = hold_marked(org)
    (posted,) = slack.calls("chat.postMessage", approval["id"])
    assert buttons(posted)["approve"]["value"] == buttons(posted)["deny"]["value"] == approval["id"]
    assert "Arguments are hidden" in words(posted) and "canary" not in json.dumps(posted)

    assert slack.press(gate, connection, "open", approval, "U1").status_code == 200
    assert org.status(approval) == "pending"
    assert slack.press(gate, connection, "approve", approval, "U1").status_code == 200
    assert answer.result(20).status_code == 200
    (updated,) = slack.calls("chat.update", approval["id"])
    assert "Approved by olga" in words(updated) and list(buttons(updated)) == ["open"]
    assert slack.press(gate, connection, "deny", approval, "U1").status_code == 409
    assert "/response-url" not in {request.path for request in slack.requests}


def test_a_press_that_is_forged_stale_or_not_an_operators_is_refused_with_the_cause(gate, org, slack):
    gone = gate.new_key("operator", org.name, "gone")
    gate.api("DELETE", f"/keys/{gone['id']}", expect=200)
    org.new_key("auditor", "audrey")
    connection = slack.connect(org, users={"U1": "olga", "U2": "gone", "U3": "audrey"})
    approval, _ = org.hold()
    for press, status, cause in [
        ({"user": "U1", "secret": "another"}, 401, "signature does not match"),
        ({"user": "U1", "age": 400}, 401, "stale"),
        ({"user": "U1", "team": "T0OTHER"}, 403, "another Slack workspace"),
        ({"user": "U9"}, 403, "not mapped"),
        ({"user": "U2"}, 403, "no live operator or admin key"),
        ({"user": "U3"}, 403, "no live operator or admin key"),
    ]:
        refused = slack.press(gate, connection, "approve", approval, **press)
        assert refused.status_code == status and cause in refused.json()["detail"]
    assert slack.calls("chat.postEphemeral", "not mapped")[0]["user"] == "U9"
    for body in (b"\xff", b"a=1", b"payload=[]"):
        assert send_signed(gate, connection, body).status_code == 400
        assert send_signed(gate, connection, body, secret="another").status_code == 401
    others = slack.connect(gate.new_org(), sso_users={"U1": "olga"})
    assert slack.press(gate, others, "approve", approval, "U1").status_code == 404
    gate.api("DELETE", "/notifications/slack", org.admin, 200)
    assert slack.press(gate, connection, "approve", approval, "U1").status_code == 404
    assert org.status(approval) == "pending"
    org.decide(approval, "deny")


def test_a_grant_is_announced_with_what_it_covers(gate, slack, receiver):
    org = gate.new_org(policy_of({"tool": "transfer_*", "verdict": "escalate"}))
    add_webhook(org, receiver)
    slack.connect(org)
    approval, _ = hold_marked(org)
    slack.calls("chat.postMessage", approval["id"])
    org.decide(approval, "approve", grant={"for": "1h"})
    assert "Its grant covers transfer_*." in words(slack.calls("chat.update", approval["id"])[0])
    assert receiver.delivered(2)[1].json["data"]["grant_covers"] == ["transfer_*"]


def test_each_vote_of_a_quorum_is_announced(gate, slack, receiver):
    org = gate.new_org(policy_of({"tool": "transfer_usd", "verdict": "escalate", "approvals": 2}))
    add_webhook(org, receiver)
    connection = slack.connect(org, sso_users={"U5": "sam@example.com"}, include_arguments=True)
    approval, _ = hold_marked(org)
    assert "canary-memo" in words(slack.calls("chat.postMessage", approval["id"])[0])
    assert slack.press(gate, connection, "approve", approval, "U5").status_code == 200
    assert "approve" in buttons(slack.calls("chat.update", "So far: sam@example.com")[0])
    org.decide(approval, "approve")
    assert "canary-memo" in words(slack.calls("chat.update", "Approved by sam@example.com, olga")[0])
    types = [request.json["type"] for request in receiver.delivered(3)]
    assert types == ["approval.pending", "approval.voted", "approval.approved"]


def test_the_command_line_manages_destinations(gate, org, receiver, tmp_path):
    def notify(*arguments, **options):
        return gate.cli("notify", *arguments, token=org.admin, **options)

    assert notify("add-webhook", receiver.url).stdout.startswith("whsec_")
    assert "not an http or https address" in notify("add-webhook", "hook", succeeds=False).stderr
    (tmp_path / "token").write_text(f"{BOT_TOKEN}\n")
    connect = (
        "connect-slack",
        "--channel",
        CHANNEL,
        "--team",
        TEAM,
        "--user",
        "U1=olga",
        "--user",
        "U2=adam",
    )
    secrets = ("--bot-token-file", tmp_path / "token", "--signing-secret-file=-")
    assert "/api/v1/slack/interactions/" in notify(*connect, *secrets, stdin=SIGNING_SECRET.encode()).stdout
    assert listed(org)["slack"]["users"] == {"U1": "olga", "U2": "adam"}
    table = notify("list").stdout
    assert receiver.url in table and CHANNEL in table
    id = listed(org)["webhooks"][0]["id"]
    gate.api("DELETE", f"/notifications/webhooks/{id}", gate.new_org().admin, 404)
    notify("remove-webhook", id)
    notify("disconnect-slack")
    assert listed(org) == {"webhooks": [], "slack": None}


@pytest.mark.long
def test_retries_and_slack_messages_survive_a_killed_worker(provider, log, receiver):
    with Slack() as slack, notifying_gate(provider, slack, log) as gate:
        org, worker = gate.new_org(PAYMENTS), "worker" if log else "up"
        receiver.status = 503
        secret = add_webhook(org, receiver, include_arguments=True)["secret"]
        slack.connect(org, include_arguments=True)
        approval, _ = hold_marked(org)
        slack.calls("chat.postMessage", approval["id"])
        slack.error = "internal_error"
        org.decide(approval, "deny")
        eventually(lambda: "internal_error" in (listed(org)["slack"]["last_error"] or ""), "a saved failure")
        receiver.received(1)
        gate.kill(worker)
        receiver.status, slack.error = 204, None
        gate.start(worker)

        pending, denied = receiver.delivered(2)
        assert pending.headers["webhook-id"] == receiver.requests[0].headers["webhook-id"]
        assert pending.body == receiver.requests[0].body and denied.json["type"] == "approval.denied"
        eventually(lambda: "Denied by olga" in words(next(iter(slack.messages.values()))), "the result", 40)
        assert len(slack.messages) == 1
        stored = b"".join(gate.stored_bytes().values())
        assert not [text for text in (secret, BOT_TOKEN, SIGNING_SECRET, "canary") if text.encode() in stored]


def test_slack_holds_to_approvers_and_keeps_redactions(gate, slack):
    org = gate.new_org(refunds.REFUNDS)
    org.new_key("operator", "fay", group="finance")
    assert org.operator
    connection = slack.connect(org, users={"U1": "olga", "U2": "fay"})
    approval, answer = org.hold(lambda: org.call(refunds.LARGE, refunds.CHARGE))
    said = words(slack.calls("chat.postMessage", approval["id"])[0])
    assert "must be finance or dana@example.com" in said and "keeps that redaction" in said
    assert "On it." not in said
    assert slack.press(gate, connection, "approve", approval, "U1").status_code == 403
    assert slack.press(gate, connection, "approve", approval, "U2").status_code == 200
    assert refunds.CARD not in answer.result().raise_for_status().text


def test_context_and_voters_notes_go_only_where_arguments_do(gate, slack, receiver):
    org = gate.new_org(refunds.REFUNDS)
    slack.connect(org, include_arguments=True)
    add_webhook(org, receiver, include_arguments=True)
    with Receiver() as plain:
        add_webhook(org, plain)
        approval, _ = org.hold(lambda: org.call(refunds.HUGE))
        org.decide(approval, "approve", reason="canary-note")
        assert all(b"canary" not in each.body and b"On it." not in each.body for each in plain.received(2))
    pending, voted = (each.json["data"] for each in receiver.received(2))
    assert pending["context"] == approval["context"]
    assert voted["votes"] == [{"by": "olga", "note": "canary-note", "keep_redactions": False}]
    shown = eventually(
        lambda: [m for m in slack.messages.values() if "olga: canary-note" in words(m)], "a vote"
    )
    assert "The model wrote:\nOn it." in words(shown[0])
    org.decide(approval, "deny")


def test_withheld_and_accepted_tools_are_announced_without_their_descriptions(gate, org, receiver, slack):
    secret = add_webhook(org, receiver)["secret"]
    slack.connect(org)
    with Server() as server:
        server.add_to(org)
        for description in ("", "canary-one", "canary-two"):
            server.tools = [tool("<!channel>", description)]
            HttpClient(org).ask("tools/list")
    gate.api("POST", "/mcp/shop/accept", org.admin, 200)

    changed, accepted = (Webhook(secret).verify(r.body, r.headers) for r in receiver.delivered(2))
    assert (changed["type"], accepted["type"]) == ("mcp.tools_changed", "mcp.tools_accepted")
    assert (changed["data"]["tools"], accepted["data"]["accepted_by"]) == (["<!channel>"], "adam")
    posted = slack.calls("chat.postMessage", org.name, 2)
    assert all(
        "<!channel>" in json.dumps(each["blocks"]) and "channel" not in each["text"] for each in posted
    )
    assert "canary" not in json.dumps([changed, accepted, posted])
