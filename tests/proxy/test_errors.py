import json

import pytest

from holdgate.proxy.http.errors import refusal_body
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.schemas.problems import Problem

DENIAL = Problem.of(403, "denied", "a1", reason="no\n\ninvoice")
TOLD = "denied: no\n\ninvoice"
ANTHROPIC = (b"anthropic-version", b"2023-06-01")


def event(wire_format, problem):
    text = ADAPTERS[wire_format].error_event(problem, b"").decode()
    assert text.count("\n\n") == 1
    return json.loads(text.partition("data: ")[2])


def test_a_body_is_the_problem_with_a_copy_that_tells_the_note():
    problem = json.loads(DENIAL.body())
    assert json.loads(refusal_body(DENIAL, [])) == problem | {"error": problem | {"message": TOLD}}
    assert json.loads(refusal_body(DENIAL, [ANTHROPIC])) == problem | {
        "error": problem | {"message": TOLD, "type": "permission_error"}
    }


def test_only_vercels_anthropic_client_gets_another_type():
    vercel = (b"user-agent", b"ai/6.0.347 ai-sdk/provider-utils/4.0.1 runtime/node.js/22")
    types = [json.loads(refusal_body(DENIAL, sent))["type"] for sent in ([vercel], [vercel, ANTHROPIC])]
    assert types == ["about:blank", "error"]


def test_claude_code_is_shown_the_note_and_kept_from_trying_other_models():
    body = json.loads(
        refusal_body(DENIAL, [ANTHROPIC, (b"user-agent", b"claude-cli/2.1.358 (external, cli)")])
    )
    assert (body["detail"], body["message"], body["error"]["type"]) == ("denied", TOLD, "policy_blocked")


@pytest.mark.parametrize("status", [401, 403, 502, 504])
def test_a_final_refusal_is_an_event_that_no_client_retries(status):
    problem = DENIAL.model_copy(update={"status": status})
    anthropic, chat, responses = (event(each, problem) for each in ("anthropic", "chat", "responses"))
    assert (anthropic["type"], anthropic["error"]["type"]) == ("error", "invalid_request_error")
    assert (responses["type"], responses["error"]["code"]) == ("error", "invalid_prompt")
    assert (responses["sequence_number"], responses["message"]) == (0, "denied")
    for each in (anthropic, chat, responses):
        assert each["error"].items() >= {"message": TOLD, "id": "a1", "reason": DENIAL.reason}.items()


def test_a_shutdown_is_an_event_that_clients_retry():
    problem = Problem.of(503, "the proxy is shutting down", "a1")
    assert event("anthropic", problem)["error"]["type"] == "api_error"
    assert event("responses", problem)["error"]["code"] == "api_error"
