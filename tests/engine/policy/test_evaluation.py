from importlib.metadata import EntryPoint

import pytest

from holdgate.engine.policy import Finding, Policy, PolicyError
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.verdicts import Redaction, ShadowRuling
from holdgate.streams import plugins
from tests.engine.policy.support import AGENT, asking, call, document, inspector, policy, rule, verdict

LARGE = rule("escalate", arg_gt={"amount": 1000}, summary="large transfer")


def test_an_unreadable_argument_is_named_but_never_quoted():
    compiled = policy(inspector(LARGE, rule("escalate", "mail", when="args[args.to] == 1")))
    result = compiled.evaluate([call('{"amount": "5,000"}'), call('{"to": "secret"}', "mail")], AGENT)
    assert result.reason == "large transfer"
    assert [ruling.reason for ruling in result.rulings] == [
        "large transfer (unreadable: amount)",
        "rule #2 of inspector main says escalate (unreadable: the condition of rule #2)",
    ]


def test_unreadable_reaches_only_what_some_value_could():
    small = rule("allow", arg_lte={"amount": 1000})
    assert verdict(policy(inspector(small, default="reject")), '{"amount": []}') == "reject"
    covered = policy(inspector(small, LARGE, default="reject"))
    assert verdict(covered, '{"amount": []}') == "escalate"
    assert verdict(covered, '{"amount": null}') == verdict(covered, "{") == "reject"
    assert verdict(policy(inspector(rule("allow"), default="reject")), "{") == "allow"


def test_the_ruling_names_the_reading_and_layer_that_decided():
    baseline = document(inspector(rule("deny", "delete*"), name="base"))
    compiled = Policy([(3, baseline), (9, document(inspector(LARGE)))], {})
    torn = Call((Reading("get", ""), Reading("delete" + "x" * 300, "")), "provider")
    first, second = compiled.evaluate([torn, call()], AGENT).rulings
    assert (first.tool, first.executed_by, first.policy_version) == ("delete" + "x" * 250, "provider", 3)
    assert (second.verdict, second.inspector, second.rule, second.policy_version) == ("allow", "", "", 9)
    assert compiled.versions == (3, 9)
    assert compiled.rule_names == [("base", "#1"), ("main", "#1")]


def test_holds_take_the_highest_quorum_and_shortest_timeout_and_keep_redactions():
    compiled = policy(
        inspector(rule("judge", approvals=3, timeout="1h"), rule("redact", "note", redact=["a"])),
        inspector(rule("ask", timeout="2s", id="slow"), rule("redact", "note"), name="second"),
        inspector(rule("redact", "*", redact=["b"]), name="third"),
    )
    result = compiled.evaluate([call(tool="note"), call()], AGENT)
    assert (result.verdict, result.quorum, result.timeout_ms) == ("escalate", 3, 2000)
    assert asking(result) == [(1, "main", "#1"), (1, "second", "slow")]
    assert result.redactions == [Redaction(call=0, paths=[]), Redaction(call=1, paths=["b"])]


def test_the_earliest_inspector_to_reject_gives_the_reason():
    compiled = policy(
        inspector(rule("reject", "b", summary="first")),
        inspector(rule("reject", "*", summary="later"), name="z"),
    )
    result = compiled.evaluate([call(tool="a"), call(tool="b")], AGENT)
    assert result.reason == "first"


def test_shadow_changes_nothing():
    shadow = inspector(rule("escalate", approvals=2), mode="shadow")
    result = policy(shadow).evaluate([call()], AGENT)
    assert (result.verdict, result.quorum, asking(result)) == ("allow", 1, [])
    assert result.rulings[0].shadow == [ShadowRuling(inspector="main", rule="#1", verdict="escalate")]
    assert not policy(shadow).enforced
    assert policy().enforced
    assert policy(shadow, inspector(name="other")).enforced


def test_explain_says_why_each_rule_was_passed_over():
    rules = [rule("reject", "x"), rule("reject", tiers=["background"]), LARGE, rule("reject", when="false")]
    [told] = policy(inspector(*rules, rule("judge"), default="reject")).explain(call('{"amount": 1}'), AGENT)
    assert told.verdict == "judge"
    assert [(step.taken, step.why) for step in told.steps] == [
        (False, "it is for another tool"),
        (False, "it is for another tier"),
        (False, "amount is absent or outside its limits"),
        (False, "its condition is false"),
        (True, "it matches"),
        (False, "an earlier rule takes the call"),
    ]


PLUGIN = {"name": "custom", "type": "limit", "config": {"most": 5}}


def limit(config):
    return lambda seen: Finding("escalate", "too many") if seen.arguments["n"] > config["most"] else None


def test_a_plugin_is_found_by_entry_point_and_judges_every_value(monkeypatch):
    points = [EntryPoint("limit", f"{__name__}:limit", ""), EntryPoint("broken", "no_such_module:x", "")]
    monkeypatch.setattr(plugins, "entry_points", lambda group: {"holdgate.inspectors": points}[group])
    compiled = policy(PLUGIN, plugins=plugins.installed_plugins())
    assert verdict(compiled, '{"n": 5}') == "allow"
    assert compiled.evaluate([call('{"n": 6, "n": 1}')], AGENT).reason == "too many"
    with pytest.raises(PolicyError, match="did not start: ModuleNotFoundError"):
        policy(PLUGIN | {"type": "broken"}, plugins=plugins.installed_plugins())


@pytest.mark.parametrize(
    ("plugin", "what"),
    [
        (lambda seen: int(seen.text), "raised ValueError"),
        (lambda seen: seen.text, "returned no valid verdict"),
        (lambda seen: True, "returned no valid verdict"),
        (lambda seen: Finding("allow", summary=[]), "returned no valid verdict"),
    ],
)
def test_a_failing_plugin_rejects_unless_in_shadow(plugin, what):
    factories = {"limit": lambda config: plugin}
    result = policy(PLUGIN, plugins=factories).evaluate([call("secret")], AGENT)
    assert (result.verdict, result.reason) == ("reject", f"inspector custom {what}")
    result = policy(PLUGIN | {"mode": "shadow"}, plugins=factories).evaluate([call("secret")], AGENT)
    assert (result.verdict, result.rulings[0].shadow[0].verdict) == ("allow", "reject")


def test_a_reject_stops_later_inspectors():
    seen = []
    compiled = policy(inspector(rule("reject")), PLUGIN, plugins={"limit": lambda config: seen.append})
    assert (verdict(compiled), verdict(compiled, tool="other")) == ("reject", "allow")
    assert [asked.tool for asked in seen] == ["other"]
