"""A hold outlives its request and its proxy, and its response is delivered at most once."""

import asyncio
import json
import signal

import pytest

from holdgate.infra.demo.responses import ToolCall
from holdgate.infra.server.storage import open_log
from holdgate.infra.settings import StorageSettings
from tests.support.feed import feed
from tests.support.gate import Gate
from tests.support.org import LARGE, bearer, policy_of
from tests.support.problems import assert_refused
from tests.support.provider import CHAT, SHAPES, Reply, Shape
from tests.support.sdk import Sdk
from tests.support.waiting import eventually, in_background

PATIENT = policy_of({"tool": "*", "verdict": "ask", "rejoin": "12h"})
LIVE = PATIENT | {"streaming": "live"}


def send(org, script, shape=CHAT, wait=None, proxy="llmproxy", appended=()):
    request = org.request(script, shape)
    body = json.loads(request.content)
    if appended:
        body["input" if shape.wire == "responses" else "messages"] += appended
    headers = bearer(org.agent) | ({"x-holdgate-wait": wait} if wait else {})
    return org.gate.http.post(request.url.copy_with(port=org.gate.ports[proxy]), json=body, headers=headers)


def shown(org, id):
    return org.gate.api("GET", f"/approvals/{id}", org.operator, 200).json()


def becomes(org, id, **fields):
    def reached():
        approval = shown(org, id)
        return fields.items() <= approval.items() and approval

    return eventually(reached, f"the approval to have {fields}")


def left_held(org, script, shape=CHAT, **options):
    return becomes(org, assert_refused(send(org, script, shape, "0s", **options), 409)["id"], attached=False)


def stored(gate, topic, id):
    """The latest value under that key, in any partition."""

    async def read():
        log = await open_log(StorageSettings(**gate.log_flags), create=False)
        try:
            partitions = range(log.partitions if topic == "responses" else 1)
            records = [r for p in partitions async for batch in log.read(topic, p, 0) for r in batch]
            return {record.key: record.value for record in records}.get(id.encode())
        finally:
            await log.close()

    return asyncio.run(read())


def test_an_agent_that_will_not_wait_watches_and_then_collects_once(gate):
    org = gate.new_org(PATIENT)
    script = gate.provider.script(CHAT.reply(LARGE))
    with feed(org, delivery="true") as events:
        answer = send(org, script, wait="50ms")
        id = assert_refused(answer, 409)["id"]
        assert answer.headers["x-should-retry"] == "false"
        assert becomes(org, id, status="pending", attached=False, delivered=False)["collectable_until"]
        assert b"transfer" not in stored(gate, "responses", id) + stored(gate, "holds", id)
        gate.api("GET", f"/check/{id}", org.new_key("agent", "other"), 404)
        watching = in_background(lambda: gate.api("GET", f"/check/{id}?wait=30s", org.agent, 200).json())
        org.decide({"id": id}, "approve")
        assert (watching.result()["decision"], shown(org, id)["delivered"]) == ("allow", False)
        assert send(org, script, wait="0s").content == script.reply.body
        names = [next(events).name for _ in range(5)]
    assert names == ["registered", "detached", "approved", "attached", "delivered"]
    assert (len(script.requests), "x-holdgate-wait" in script.requests[0].headers) == (1, False)
    assert shown(org, id).items() >= {"attached": False, "delivered": True, "collectable_until": None}.items()
    eventually(lambda: org.audit(1, id=id)[0]["delivered"], "the audit to have the delivery")
    eventually(lambda: not (stored(gate, "responses", id) or stored(gate, "holds", id)), "the deletion")
    assert assert_refused(send(org, script, wait="0s"), 409)["id"] != id


@pytest.mark.parametrize("value", ["10", "soon", "-1s", "\xe9"])
def test_a_bad_wait_is_refused_before_the_model_is_called(gate, org, value):
    script = gate.provider.script(CHAT.reply(LARGE))
    answer = gate.http.send(
        org.request(script, headers=bearer(org.agent) | {"x-holdgate-wait": value.encode()})
    )
    assert "x-holdgate-wait" in assert_refused(answer, 400)["detail"]
    assert script.requests == []


def test_the_audit_says_whether_an_agent_is_attached(gate, org):
    approval, answer = org.hold()
    assert (approval["attached"], org.audit(1)[0]["attached"]) == (True, True)
    org.decide(approval, "deny")
    assert_refused(answer.result(), 403)
    (row,) = org.audit(1, outcome="denied")
    assert (row["attached"], row["delivered"], shown(org, row["id"])["attached"]) == (False, False, False)


def test_a_revoked_key_ends_the_hold_that_it_left(gate):
    org = gate.new_org(PATIENT)
    id = left_held(org, gate.provider.script(CHAT.reply(LARGE)))["id"]
    gate.api("DELETE", f"/keys/{org.audit(1)[0]['key_id']}").raise_for_status()
    becomes(org, id, status="abandoned")
    eventually(lambda: not stored(gate, "responses", id), "the deletion")


def test_a_live_stream_that_has_begun_ends_its_wait_in_an_error_event(gate):
    org, shape = gate.new_org(LIVE), Shape("anthropic", True)
    script = gate.provider.script(shape.reply(LARGE))
    first = send(org, script, shape, "0s")
    error = json.loads(first.text.rpartition("data: ")[2])["error"]
    assert (first.status_code, error["type"], "transfer" in first.text) == (
        200,
        "invalid_request_error",
        False,
    )
    assert assert_refused(send(org, script, shape, "0s"), 409)["id"] == error["id"]
    org.decide(error, "approve")
    assert send(org, script, shape).content == script.reply.body


def test_a_request_continued_with_the_text_that_it_had_gets_only_the_rest(gate):
    org, shape = gate.new_org(LIVE), Shape("anthropic", True)
    script = gate.provider.script(shape.reply(LARGE, text="Paying now."))
    send(org, script, shape, "0s")
    (approval,) = org.pending(1)
    org.decide(approval, "approve")
    script.reply = Reply()
    assert (
        send(org, script, shape, appended=[{"role": "assistant", "content": "Other."}]).content
        == Reply().body
    )
    rest = send(org, script, shape, appended=[{"role": "assistant", "content": "Paying now."}]).text
    assert ("Paying" in rest, "transfer_usd" in rest, '"index":1' in rest) == (False, True, False)
    assert (len(script.requests), shown(org, approval["id"])["delivered"]) == (2, True)


@pytest.mark.long
def test_a_watched_hold_stays_past_the_rejoin_window_and_an_unwatched_one_does_not(gate, org):
    script = gate.provider.script(CHAT.reply(LARGE))
    id = assert_refused(send(org, script, wait="0s"), 409)["id"]
    assert gate.api("GET", f"/check/{id}?wait=3s", org.agent, 200).json()["decision"] == "ask"
    becomes(org, id, status="abandoned", delivered=False)


@pytest.mark.long
@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "deploy"])
def test_holds_are_rejoined_after_a_restart(provider, log, stop_signal):
    role = "llmproxy" if log else "up"
    with Gate(provider, log, drain_timeout="100ms") as gate:
        org = gate.new_org(PATIENT)
        scripts = {shape: provider.script(shape.reply(LARGE)) for shape in SHAPES}
        first = [in_background(send, org, script, shape) for shape, script in scripts.items()]
        approvals = org.pending(len(SHAPES))
        if stop_signal == signal.SIGTERM:
            gate.wait_holding(len(SHAPES))
        gate.stop(role, stop_signal=stop_signal)
        for answer in first if stop_signal == signal.SIGTERM else ():
            assert_refused(answer.result(), 503)
            assert answer.result().headers["retry-after"] == "10"
        gate.start(role)
        for approval in approvals[::2]:
            org.decide(approval, "approve")
        again = {shape: in_background(send, org, script, shape) for shape, script in scripts.items()}
        for approval in approvals[1::2]:
            org.decide(approval, "approve")
        for shape, script in scripts.items():
            assert (again[shape].result().content, len(script.requests)) == (script.reply.body, 1)
        assert [approval["delivered"] for approval in org.approvals()] == [True] * len(SHAPES)


@pytest.mark.long
def test_an_sdk_waits_through_a_restart_by_itself(provider):
    with Gate(provider, drain_timeout="100ms", rejoin_window="1m") as gate:
        org = gate.new_org(PATIENT)
        with Sdk(org) as sdk:
            approval, answer = org.hold(lambda: sdk.send(CHAT, CHAT.reply(LARGE), max_retries=2))
            gate.stop()
            gate.start()
            becomes(org, approval["id"], attached=True)
            org.decide(approval, "approve")
            assert (answer.result().calls, len(answer.result().script.requests)) == ([LARGE], 1)


@pytest.mark.long
def test_a_response_too_large_for_the_log_stays_in_its_proxy(provider):
    with Gate(provider, max_body="32MiB", hold_memory=0, drain_timeout="100ms") as gate:
        org = gate.new_org(PATIENT)
        script = provider.script(CHAT.reply(LARGE, text="large " * 2_500_000))
        approval = left_held(org, script)
        assert stored(gate, "responses", approval["id"]) is None
        org.decide(approval, "approve")
        assert (send(org, script).content, len(script.requests)) == (script.reply.body, 1)
        assert shown(org, approval["id"])["delivered"]
        approval = left_held(org, script)
        gate.stop()
        gate.start()
        assert org.status(approval) == "abandoned"


@pytest.mark.long
def test_a_hold_ends_when_its_sealing_key_is_destroyed(provider):
    with Gate(provider) as gate:
        org = gate.new_org(PATIENT)
        approval = left_held(org, provider.script(CHAT.reply(LARGE)))
        gate.destroy_data_keys()
        assert "--argument-retention" in org.audit(1, id=approval["id"], outcome="abandoned")[0]["detail"]


@pytest.fixture(scope="module")
def pair(provider, kafka):
    with Gate(provider, kafka, roles=("worker", "api", *TestTwoProxies.PROXIES)) as gate:
        yield gate


@pytest.mark.long
class TestTwoProxies:
    PROXIES = ("llmproxy", "llmproxy-2")

    @pytest.fixture
    def org(self, pair):
        org = pair.new_org(PATIENT)
        models = f"{pair.url('llmproxy-2')}/v1/files"
        eventually(lambda: pair.http.get(models, headers=bearer(org.agent)).status_code == 403, "the policy")
        return org

    def test_racing_rejoins_get_one_delivery(self, pair, org):
        script = pair.provider.script(CHAT.reply(LARGE))
        org.decide(left_held(org, script), "approve")
        approved, script.reply = script.reply.body, Reply()
        answers = [in_background(send, org, script, CHAT, None, proxy) for proxy in self.PROXIES * 4]
        assert sorted(answer.result().content for answer in answers) == [approved] + [b"{}"] * 7

    def test_an_equal_request_does_not_take_the_place_of_one_that_waits(self, pair, org):
        script = pair.provider.script(CHAT.reply(ToolCall("pay", {})))
        held = [org.hold(lambda proxy=proxy: send(org, script, proxy=proxy)) for proxy in self.PROXIES]
        for approval, answer in held:
            org.decide(approval, "approve")
            assert answer.result().headers["x-holdgate-id"] == approval["id"]

    def test_a_denial_reaches_a_resend_through_another_proxy(self, pair, org):
        script = pair.provider.script(CHAT.reply(LARGE))
        approval = left_held(org, script)
        org.decide(approval, "deny", reason="no invoice")
        problem = assert_refused(send(org, script, Shape("chat", True), proxy="llmproxy-2"), 403)
        assert (problem["id"], problem["reason"], len(script.requests)) == (approval["id"], "no invoice", 1)
        eventually(lambda: not stored(pair, "responses", approval["id"]), "the deletion")

    def test_a_killed_proxys_hold_is_rejoined_through_the_other_at_once(self, pair, org):
        script = pair.provider.script(CHAT.reply(LARGE))
        approval, _ = org.hold(lambda: send(org, script, proxy="llmproxy-2"))
        pair.kill("llmproxy-2")
        again = in_background(send, org, script)
        pair.wait_holding(1)
        org.decide(approval, "approve")
        assert (again.result().content, len(script.requests), len(org.approvals())) == (
            script.reply.body,
            1,
            1,
        )
