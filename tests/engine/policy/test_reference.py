"""The engine against a naive evaluator that tries every value an unreadable argument could have."""

import operator
from fnmatch import fnmatchcase
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from holdgate.schemas.calls import Call, Reading
from tests.engine.policy.support import AGENT, asking, policy

ORDER = ["allow", "redact", "judge", "escalate", "reject"]
OPERATORS = {"arg_gt": operator.gt, "arg_gte": operator.ge, "arg_lt": operator.lt, "arg_lte": operator.le}
ANY_NUMBER = [5, 10, 15, 20, 25]
MEANINGS = {"5": [5], "1e1": [10], '"15"': [15], "20.0": [20], "25": [25], "[]": ANY_NUMBER}
MEANINGS["null"] = [*ANY_NUMBER, None]

verdicts = st.sampled_from(ORDER)
limits = st.dictionaries(st.sampled_from("ab"), st.sampled_from([10, 20]), min_size=1)
rules = st.builds(
    lambda tool, verdict, numeric, rest: {"tool": tool, "verdict": verdict, **dict(numeric), **rest},
    st.sampled_from(["*", "pay", "P?Y*", "get"]),
    verdicts,
    st.lists(st.tuples(st.sampled_from(sorted(OPERATORS)), limits), max_size=2),
    st.sampled_from([{}, {}, {}, {"tiers": ["api"]}, {"tiers": ["subagent"]}, {"when": "tool == 'pay'"}]),
)
inspectors = st.fixed_dictionaries(
    {"rules": st.lists(rules, max_size=6), "mode": st.sampled_from(["enforce", "enforce", "shadow"])},
    optional={"default": verdicts},
)
pairs = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(sorted(MEANINGS))), max_size=4)
readings = st.tuples(st.sampled_from(["pay", "Pay.now", "get"]), pairs | st.none())


def spell(written):
    return "{" if written is None else "{" + ",".join(f'"{key}": {value}' for key, value in written) + "}"


def worlds(written):
    def values(name):
        if written is None:
            return MEANINGS["null"]
        return [value for key, text in written if key == name for value in MEANINGS[text]] or [None]

    return [{"a": a, "b": b} for a, b in product(values("a"), values("b"))]


def matches(rule, name, world):
    return (
        any(fnmatchcase(name.lower(), rule["tool"].lower() + below) for below in ("", ".*"))
        and "api" in rule.get("tiers", ["api"])
        and ("when" not in rule or name == "pay")
        and all(
            world[path] is not None and compare(world[path], limit)
            for key, compare in OPERATORS.items()
            for path, limit in rule.get(key, {}).items()
        )
    )


def reference(parts, call):
    """Each (inspector, rule) that could take the call, and its verdict if that is enforced."""
    taken = {}
    for part in parts:
        named = [(f"#{number}", rule) for number, rule in enumerate(part["rules"], 1)]
        if "default" in part:
            named.append(("default", {"tool": "*", "verdict": part["default"]}))
        for name, written in call:
            for world in worlds(written):
                for label, rule in named:
                    if matches(rule, name, world):
                        taken[part["name"], label] = rule["verdict"] if part["mode"] == "enforce" else "allow"
                        break
        if "reject" in taken.values():
            break
    return taken


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(inspectors, min_size=1, max_size=3),
    st.lists(st.lists(readings, min_size=1, max_size=2), min_size=1),
)
def test_the_engine_agrees_with_the_reference(unnamed, calls):
    parts = [part | {"name": f"i{number}"} for number, part in enumerate(unnamed)]
    spelled = [Call(tuple(Reading(name, spell(written)) for name, written in call)) for call in calls]
    result = policy(*parts).evaluate(spelled, AGENT)
    expected = [reference(parts, call) for call in calls]
    worst = [max(["allow", *taken.values()], key=ORDER.index) for taken in expected]

    assert [ruling.verdict for ruling in result.rulings] == worst
    assert result.verdict == max(worst, key=ORDER.index)
    assert result.matched == {key for taken in expected for key in taken}
    assert set(asking(result)) == {
        (index, *key)
        for index, taken in enumerate(expected)
        for key, verdict in taken.items()
        if verdict in ("judge", "escalate")
    }
    for ruling, taken in zip(result.rulings, expected, strict=True):
        assert taken.get((ruling.inspector, ruling.rule), "allow") == ruling.verdict
