"""Each cloud's own SDK, and Gemini CLI, through a named upstream that has the real credential."""

import json
import threading

import pytest

from holdgate.proxy.wire.live import safe_prefix
from tests.real import real_outcomes
from tests.real.desk import PATIENCE_S
from tests.real.policy import POLICY, REJECTION
from tests.real.programs import CLAUDE_CODE, GEMINI, CloudSdk, Endpoint
from tests.support.clouds import AWS_KEYS, is_signed_by, service_account
from tests.support.org import policy_of
from tests.support.provider import Reply
from tests.support.waiting import eventually

SDKS = ("gemini", "vertex", "interactions", "converse", "claude-on-bedrock", "claude-on-vertex", "azure")
WHOLE, STREAMED = ([CloudSdk(sdk, stream) for sdk in SDKS] for stream in (False, True))
LIVE = POLICY | {"streaming": "live"}


def programs(*listed):
    return pytest.mark.parametrize("program", listed, ids=str)


every_program = programs(*WHOLE, *STREAMED, GEMINI)
streaming = programs(*STREAMED, GEMINI)
rewritable = programs(
    *(CloudSdk(sdk, stream) for sdk in ("gemini", "converse") for stream in (False, True)), GEMINI
)


@pytest.fixture
def org(gate):
    org, tokens = (
        gate.new_org(POLICY),
        gate.provider.script(Reply(b'{"access_token": "stored", "expires_in": 3600}')),
    )
    account = service_account(f"{gate.provider.url}/{tokens.token}")
    credentials = {
        "gemini": "stored",
        "azure": "stored",
        "vertex": json.dumps(account),
        "bedrock": json.dumps(AWS_KEYS),
    }
    for kind, credential in credentials.items():
        upstream = {
            "name": kind,
            "kind": kind,
            "url": gate.provider.url,
            "org": org.name,
            "credential": credential,
        }
        gate.api("POST", "/upstreams", expect=201, json=upstream)
    return org


@every_program
def test_an_allowed_call_runs_at_once_and_a_held_one_once_approved(desk, org, program):
    real_outcomes.test_an_allowed_call_runs_at_once_and_a_held_one_once_approved(desk, org, program, "proxy")
    for request in desk.run.model.requests:
        assert org.agent not in str(request.headers)
        assert is_signed_by(request) or {"stored", "Bearer stored"} & set(request.headers.values())
    assert all(row["upstream"] and row["model"] for row in org.audit(2))


@every_program
def test_a_rejected_call_does_not_run_and_the_reason_is_shown(desk, org, program):
    real_outcomes.test_a_rejected_call_does_not_run_and_the_reason_is_shown(desk, org, program, "proxy")


@every_program
def test_a_denied_call_costs_one_approval_and_the_note_is_shown(desk, program):
    desk.set_up(program, "proxy")
    real_outcomes.assert_denial_is_final_and_explained(desk)


@programs(*WHOLE[:4], GEMINI)
def test_a_timeout_is_not_retried(desk, org, program):
    org.set_policy(policy_of({"tool": "*", "verdict": "escalate", "timeout": "1ms"}))
    desk.set_up(program, "proxy")
    run = desk.start("mkdir late")
    run.process.wait(PATIENCE_S)
    assert "approval timed out" in run.refusal()
    assert (len(org.approvals()), run.model.calling_replies, desk.files()) == (1, 1, [])


@streaming
def test_live_text_is_shown_at_once_and_keepalives_do_no_harm(desk, org, program):
    org.set_policy(LIVE)
    shown = threading.Event()

    def pause_after_the_text(wire, reply):
        reply.cuts, reply.between_chunks = [safe_prefix(wire, reply.body)], lambda: shown.wait(PATIENCE_S)

    desk.set_up(program, "proxy")
    run = desk.start("mkdir approved", edit=pause_after_the_text)
    try:
        eventually(lambda: "On it." in run.output, "the first words", 60)
    finally:
        shown.set()
    org.decide(run.held(), "approve")  # a hold's first keepalive goes out as it begins
    run.finish()
    assert (desk.files(), run.model.calling_replies) == (["approved"], 1)


@streaming
def test_a_refusal_after_the_text_stops_the_program_with_its_reason(desk, org, program):
    org.set_policy(LIVE)
    desk.set_up(program, "proxy")
    real_outcomes.assert_denial_is_final_and_explained(desk)
    assert REJECTION in desk.start("unlink precious").refusal()


@rewritable
def test_the_model_is_told_and_accepts_the_next_request(desk, org, program):
    org.set_policy(LIVE | {"on_refusal": "tell-model"})
    desk.set_up(program, "proxy")

    def first(results):
        return program.shell("mkdir refund-5000")

    def second(results):
        return program.shell("touch refund-100") if "offer 100" in results[0] else []

    run = desk.start(first, second)
    org.decide(run.held(), "deny", reason="offer 100 instead")
    run.finish()
    assert desk.files() == ["refund-100"]


@rewritable
def test_the_model_accepts_a_turn_whose_first_call_was_removed(desk, org, program):
    org.set_policy(policy_of({"tool": "Bash.mkdir", "verdict": "redact"}))
    desk.set_up(program, "proxy")

    def both(results):
        return [] if results else [program.shell("mkdir removed"), program.shell("touch kept")]

    desk.start(both).finish()
    assert desk.files() == ["kept"]


def test_claude_code_on_bedrock(desk, org):
    variables = CloudSdk("", False).variables(Endpoint(org.gate.proxy_url, org.agent))
    org.set_policy(LIVE)
    desk.set_up(CLAUDE_CODE, "proxy", **variables, CLAUDE_CODE_USE_BEDROCK="1")
    run = desk.start("mkdir approved")
    org.decide(run.held(), "approve")
    run.finish()
    assert (desk.files(), org.audit(1)[0]["source"]) == (["approved"], "invoke")
