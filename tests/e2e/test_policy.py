"""Writing policy, and which policy is in force."""

import json

import pytest

from tests.support.org import EMAIL, FORBIDDEN, PAYMENTS, SMALL, policy_of
from tests.support.problems import assert_refused


def rejecting(summary, tool="*"):
    return {
        "inspectors": [{"name": summary, "rules": [{"tool": tool, "verdict": "reject", "summary": summary}]}]
    }


def write(org, document, *flags, **options):
    arguments = ("policy", "llm", "inspection", "--file", "-", "--org", org.name, *flags)
    done = org.gate.cli(*arguments, stdin=json.dumps(document).encode(), token=org.admin, **options)
    org.gate.settle()
    return done


def policy(org, *arguments):
    done = org.gate.cli("policy", *arguments, "--org", org.name, "--json", token=org.admin)
    org.gate.settle()
    return done.stdout


def refusal(org, call=SMALL, key=None):
    return assert_refused(org.call(call, key=key), 403)["detail"]


def test_the_narrowest_scope_wins_whole(gate):
    org = gate.new_org(rejecting("by-org"))
    colleague, outsider = org.new_key("agent", "two", group="billing"), org.new_key("agent", "three")
    write(org, rejecting("by-group"), "--group", "billing")
    write(org, rejecting("by-agent", "transfer_*"), "--agent", "bot")
    assert [refusal(org, key=key) for key in (org.agent, colleague, outsider)] == [
        "by-agent",
        "by-group",
        "by-org",
    ]
    assert org.call(EMAIL).status_code == 200
    shown = json.loads(policy(org, "show", "--agent", "bot"))
    assert shown["governed"] and "by-agent" in str(shown["layers"])
    policy(org, "unset", "--agent", "bot")
    assert refusal(org) == "by-group"


def test_a_lock_overrides_what_is_below_and_refuses_writes(gate):
    org = gate.new_org()
    org.set_policy(policy_of(), agent="bot")
    write(org, rejecting("locked"), "--lock")
    assert refusal(org) == "locked"
    error = write(org, policy_of(), "--group", "billing", succeeds=False).stderr
    assert "lock" in error and org.name in error
    gate.api("PUT", f"/policy?org={org.name}&agent=bot", org.admin, expect=409, json=policy_of())
    assert refusal(org) == "locked"


def test_a_baseline_runs_first_and_others_add_to_it(gate):
    org = gate.new_org()
    write(org, rejecting("baseline", "delete_*"), "--baseline")
    org.set_policy(
        policy_of({"tool": "send_*", "verdict": "reject", "summary": "own"}, default="allow"), agent="bot"
    )
    assert (refusal(org, FORBIDDEN), refusal(org, EMAIL)) == ("baseline", "own")
    assert org.call(SMALL).status_code == 200


def test_history_and_rollback(gate):
    org = gate.new_org()
    first, second = org.set_policy(rejecting("first")), org.set_policy(rejecting("second"))
    assert [item["version"] for item in json.loads(policy(org, "history"))["items"]] == [second, first]
    policy(org, "rollback", first)
    assert refusal(org) == "first"
    assert len(gate.api("GET", f"/policy/history?org={org.name}").json()["items"]) == 3
    other = gate.new_org()
    gate.api("POST", f"/policy/rollback?org={other.name}", other.admin, expect=404, json={"version": first})


def test_with_its_policy_unset_an_agent_is_ungoverned(gate, org):
    assert gate.api("DELETE", f"/policy?org={org.name}").is_success
    gate.settle()
    assert org.call(FORBIDDEN).status_code == 200


YAML = "inspectors:\n- name: p\n  rules:\n  - {tool: delete_*, verdict: reject, summary: 'no'}\n"
JSON = json.dumps(policy_of({"tool": "DELETE_*", "verdict": "Deny", "summary": "no"}), indent="\t")


@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json-with-tabs"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(gate, text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        org = gate.new_org()
        saved = text.replace("\n", "\r\n").encode(encoding)
        assert gate.api("PUT", f"/policy?org={org.name}", content=saved).is_success, encoding
        gate.settle()
        assert (refusal(org, FORBIDDEN), org.call(SMALL).status_code) == ("no", 200)


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (policy_of({"tool": "x", "verdcit": "reject"}), "verdict"),
        (policy_of({"tool": "x", "verdict": "maybe"}), "verdict"),
        (policy_of({"tool": "x", "verdict": "ask", "arg_gt": {"amount": "lots"}}), "amount"),
        (policy_of({"tool": "x", "verdict": "ask", "when": "args.a >"}), "when"),
        (policy_of(type="not-installed"), "not-installed"),
        (b'{"inspectors": [], "inspectors": []}', "inspectors"),
        (b'{"inspectors": [', "line"),
        (b"", ""),
        (b"\x80\x81\x00", ""),
        (b"[" * 5000, ""),
    ],
    ids=["key", "verdict", "threshold", "cel", "type", "repeated", "cut-off", "empty", "binary", "deep"],
)
def test_a_malformed_policy_is_refused_and_the_old_one_stays(gate, org, document, named):
    content = document if isinstance(document, bytes) else json.dumps(document)
    detail = gate.api("PUT", f"/policy?org={org.name}", expect=400, content=content).json()["detail"]
    assert detail and named in detail
    gate.settle()
    assert refusal(org, FORBIDDEN) == "agents may not delete"


def test_a_policy_over_the_limit_is_refused(gate, org):
    response = gate.api("PUT", f"/policy?org={org.name}", content=json.dumps(PAYMENTS) + " " * (1 << 20))
    assert response.status_code in (400, 413)
