"""A rule's `sources`, and the tools that a policy rejects whatever their arguments."""

import json

import pytest

from holdgate.engine.budget import Budget
from holdgate.engine.policy import Policy, PolicyError, dump_policy, read_policy
from holdgate.engine.policy.checking import check_policy
from holdgate.engine.policy.editing import set_rule
from holdgate.engine.policy.generations import check_generation
from holdgate.engine.policy.loosening import loosenings
from holdgate.schemas.generations import UpgradeNeededError
from tests.support.engine import BOT, call
from tests.support.org import policy_of

REJECT = {"tool": "purge", "verdict": "reject"}
ON_MCP = BOT.model_copy(update={"entrance": "mcp", "upstream": "shop"})


def read(*rules, tests=(), **inspector):
    return read_policy(json.dumps(policy_of(*rules, **inspector) | {"tests": tests}).encode())


def test_a_rule_takes_only_calls_from_its_sources():
    policy = Policy([(1, read(REJECT | {"sources": ["MCP", "check"]}))], {})
    agents = [BOT.model_copy(update={"entrance": each}) for each in ("proxy", "check", "mcp", "proxy")]
    assert [policy.evaluate([call("purge")], each).verdict for each in agents] == [
        "allow",
        "reject",
        "reject",
        "allow",
    ]
    assert policy.explain(call("purge"), BOT)[0].steps[0].why == "it is for another source"


def test_a_policys_own_test_names_its_source_and_server():
    tests = [
        {"tool": "purge", "source": "mcp", "upstream": "shop", "verdict": "reject"},
        {"tool": "purge", "verdict": "allow"},
    ]
    document = read(REJECT | {"tool": "shop.purge", "sources": ["mcp"]}, tests=tests)
    assert [result.passed for result in check_policy(document, {})] == [True, True]


@pytest.mark.parametrize("sources", [[], ["hook"]])
def test_sources_that_name_no_entrance_are_refused(sources):
    with pytest.raises(PolicyError, match="sources"):
        read(REJECT | {"sources": sources})


def test_sources_need_generation_2():
    with pytest.raises(UpgradeNeededError, match="sources"):
        check_generation(dump_policy(read(REJECT | {"sources": ["mcp"]})), 1)


def test_narrowing_a_rule_to_some_sources_is_a_loosening():
    wide, narrow = read(REJECT), read(REJECT | {"sources": ["mcp"]})
    assert loosenings([wide], [narrow]) and not loosenings([narrow], [wide])


def test_a_rule_for_one_source_does_not_hide_the_reject_behind_it():
    with pytest.raises(PolicyError, match="is rejected"):
        set_rule(read({"tool": "purge", "sources": ["mcp"], "verdict": "ask"}, REJECT), "purge", "judge")


@pytest.mark.parametrize(
    ("hidden", "rules"),
    [
        (True, [REJECT]),
        (True, [REJECT | {"tool": "shop"}]),
        (True, [REJECT | {"tool": "shop.pur*", "sources": ["mcp"], "tiers": ["api"]}]),
        (True, [REJECT | {"when": "agent.name == 'bot' && upstream == 'shop'"}]),
        (True, [REJECT | {"arg_gt": {"n": 1}}, REJECT]),
        (True, [REJECT | {"verdict": "allow", "when": "agent.name == 'other' && args.n > 1"}, REJECT]),
        (False, [REJECT | {"tool": "other.purge"}]),
        (False, [REJECT | {"sources": ["proxy"]}]),
        (False, [REJECT | {"when": "agent.name == 'other'"}]),
        (False, [REJECT | {"when": "!has(args.confirmed)"}]),
        (False, [REJECT | {"when": "size(args) == 0"}]),
        (False, [REJECT | {"arg_gt": {"n": 1}}]),
        (False, [REJECT | {"limit": {"max": 1, "window": "1h"}}]),
        (False, [REJECT | {"after": {"tool": "look"}}]),
        (False, [REJECT | {"verdict": "ask", "arg_lt": {"n": 5}}, REJECT]),
        (False, [REJECT | {"verdict": "allow", "when": "has(args.dry_run)"}, REJECT]),
    ],
)
def test_a_tool_is_hidden_only_if_no_call_to_it_could_pass(hidden, rules):
    assert Policy([(1, read(*rules))], {}).always_rejects("shop", "purge", ON_MCP, Budget()) is hidden


@pytest.mark.parametrize(
    ("hidden", "tool", "document"),
    [
        (True, "anything", read(default="reject")),
        (False, "purge", read(REJECT, mode="shadow")),
        (True, "crm__purge", read(REJECT)),
        (True, "write_file", read(REJECT | {"tool": "Write"})),
        (False, "shell", read({"tool": "Bash.git", "verdict": "ask"}, REJECT | {"tool": "Bash"})),
    ],
)
def test_defaults_shadows_and_other_names_count_as_they_do_for_a_call(hidden, tool, document):
    assert Policy([(1, document)], {}).always_rejects("shop", tool, ON_MCP, Budget()) is hidden
