"""Google's and Amazon's formats through a gate, from the agent's request to the audit."""

import json
from pathlib import Path

import pytest

from holdgate.proxy.context.texts import model_text
from holdgate.proxy.wire import describe, find_calls
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.events import split_events
from tests.support.clouds import CLOUD_SHAPES, CloudShape, results_in
from tests.support.org import EMAIL, FORBIDDEN, LARGE, PAYMENTS, SMALL, policy_of
from tests.support.provider import Reply, Script
from tests.support.waiting import eventually, in_background

RECORDINGS = Path(__file__).resolve().parents[3] / "shared" / "cases" / "recordings-gemini-bedrock"
LIVE = PAYMENTS | {"streaming": "live"}


def shapes(wanted=lambda shape: shape.dialect != "nova"):
    return pytest.mark.parametrize("shape", list(filter(wanted, CLOUD_SHAPES)), ids=str)


def said(response):
    """A refusal's message, where that format's SDK reads it."""
    if response.status_code == 200:
        body = split_events(response.content)[-1].payload
        return body.get("error", body)["message"]
    body = response.json()
    if "/model/" in response.url.path:
        assert response.headers["x-amzn-errortype"] == "AccessDeniedException"
        return body["message"]
    assert (body["error"]["code"], body["error"]["status"]) == (403, "PERMISSION_DENIED")
    return body["error"]["message"]


@shapes()
def test_each_outcome(org, shape):
    allowed, large = shape.reply(SMALL), shape.reply(LARGE)
    assert org.send(allowed, shape).content == allowed.body
    rejected = org.send(shape.reply(SMALL, FORBIDDEN), shape)
    assert rejected.status_code == 403 and said(rejected)
    approval, answer = org.hold(lambda: org.send(large, shape))
    assert (approval["source"], bool(approval["model"])) == (shape.wire, True)
    org.decide(approval, "approve")
    assert answer.result().content == large.body
    script = org.gate.provider.script(large)
    approval, answer = org.hold(lambda: org.gate.http.send(org.request(script, shape)))
    org.decide(approval, "deny", reason="no invoice")
    for refusal in (answer.result(), org.gate.http.send(org.request(script, shape))):
        assert (refusal.status_code, said(refusal)) == (403, "tool call denied by operator: no invoice")
    assert (len(script.requests), len(org.approvals())) == (1, 2)


@shapes(lambda shape: shape in (("interactions", False), ("converse", True)))
def test_a_timeout_has_a_status_that_no_sdk_repeats(org, shape):
    org.set_policy(policy_of({"tool": "*", "verdict": "escalate", "timeout": "100ms"}))
    refusal = org.send(shape.reply(LARGE), shape)
    assert (refusal.status_code, said(refusal)) == (403, "approval timed out")


@shapes(lambda shape: shape.stream)
def test_live_text_flows_and_the_stream_is_rejoined_after_a_cut(org, shape):
    org.set_policy(LIVE)
    script, ping = org.gate.provider.script(shape.reply(LARGE)), ADAPTERS[shape.wire].ping
    first, got = org.gate.http.send(org.request(script, shape), stream=True), b""
    for chunk in first.iter_raw():
        got += chunk
        if chunk.endswith(ping) and not script.reply.body.startswith(got):
            break
    assert model_text(got, True, shape.wire) == "On it." and find_calls(got, shape.wire).calls == []
    (approval,) = org.pending(1)
    first.close()
    eventually(lambda: not org.approvals()[0]["attached"], "the proxy to see the cut")
    again = in_background(lambda: org.gate.http.send(org.request(script, shape)))
    eventually(lambda: org.approvals()[0]["attached"], "the rejoin")
    org.decide(approval, "approve")
    assert find_calls(again.result().content, shape.wire) == find_calls(script.reply.body, shape.wire)
    assert len(script.requests) == 1
    rejected = org.send(shape.reply(FORBIDDEN), shape)
    assert (
        rejected.status_code == 200
        and said(rejected)
        and find_calls(rejected.content, shape.wire).calls == []
    )


@shapes(lambda shape: shape.stream and shape.dialect != "nova")
def test_a_call_is_masked_or_else_its_response_is_refused(org, shape):
    org.set_policy(policy_of({"tool": "send_email", "verdict": "redact", "redact": ["to"]}))
    response = org.send(shape.reply(EMAIL), shape)
    (row,) = org.audit(1)
    if ADAPTERS[shape.wire].rewriting:
        assert describe(find_calls(response.content, shape.wire).calls)[0]["arguments"]["to"] == "[REDACTED]"
    else:
        assert (response.status_code, row["outcome"]) == (502, "refused")
        assert f"the format `{shape.wire}` cannot be redacted" in response.json()["detail"]


class Persuadable(Script):
    def __init__(self, shape):
        super().__init__(Reply())
        self.shape = shape

    def answer(self, request):
        told = "offer less" in json.dumps(results_in(self.shape, json.loads(request.body)))
        return self.shape.reply(SMALL, text="Less, then.") if told else self.shape.reply(LARGE, thought="Hm.")


@shapes(lambda shape: shape.dialect in ("gemini", "converse"))
def test_the_model_is_told_of_a_denial(org, shape):
    org.set_policy(LIVE | {"on_refusal": "tell-model"})
    model = Persuadable(shape)
    org.gate.provider.scripts[model.token] = model
    approval, answer = org.hold(lambda: org.gate.http.send(org.request(model, shape)))
    org.decide(approval, "deny", reason="offer less")
    body = answer.result().content
    assert [call["arguments"] for call in describe(find_calls(body, shape.wire).calls)] == [SMALL.arguments]
    assert (
        "".join(model_text(body, shape.stream, shape.wire).split()) == "Onit." * shape.stream + "Less,then."
    )
    assert {row["follows"] for row in org.audit(2)} == {"", approval["id"]}


def test_a_success_that_nothing_recognises_is_refused_and_another_format_is_judged(org):
    refusal = org.send(Reply(b'{"result": {"run": "delete_account"}}'))
    assert refusal.status_code == 502 and "neither an answer nor an error" in refusal.json()["detail"]
    for stream in (False, True):
        assert org.send(CloudShape("gemini", stream).reply(FORBIDDEN)).status_code == 403


def test_invoke_model_is_sent_only_for_a_known_family(org):
    script = org.gate.provider.script(Reply(b'{"vectors": []}'))

    def invoke(model):
        url, headers = f"{org.gate.proxy_url}/model/{model}/invoke", {"x-api-key": org.agent}
        return org.gate.http.post(url, json={"prompt": script.token}, headers=headers)

    refusal = invoke("mistral.mistral-large-2407-v1:0")
    assert (refusal.status_code, script.requests) == (403, []) and "use Converse" in said(refusal)
    assert invoke("amazon.titan-embed-text-v2%3A0").content == script.reply.body


@pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are not part of the repository")
def test_recordings_pass_unchanged(org):
    cases = [json.loads(line) for line in (RECORDINGS / "expected.jsonl").read_text().splitlines()]
    for streaming in ("buffered", "live"):
        org.set_policy(policy_of() | {"streaming": streaming})
        for case in cases:
            file, status = RECORDINGS / case["file"], case["file"].partition("none_error_")[2][:3]
            shape = CloudShape(case["format"].replace("invoke", "claude"), file.suffix != ".json")
            reply = Reply(file.read_bytes(), int(status or 200), stream=shape.stream, cuts=(100, 777))
            response = org.send(reply, shape)
            assert (response.status_code, response.content) == (reply.status, reply.body), file.name
    calls = 2 * sum(len(case["calls"]) for case in cases)
    assert len(org.audit(calls, limit=1000)) == calls
