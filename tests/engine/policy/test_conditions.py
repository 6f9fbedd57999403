import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdgate.engine.policy import Condition, Facts, PolicyError, parse_arguments
from holdgate.schemas.calls import Call, Reading
from tests.engine.policy.support import AGENT, call, inspector, policy, rule, verdict
from tests.support.engine import Engine
from tests.support.org import policy_of


def truth(arguments, path="amount"):
    """Tells a match from an unreadable argument, which reaches the default too."""
    compiled = policy(inspector(rule("escalate", arg_gt={path: 1000}), default="redact"))
    reached = {name for _, name in compiled.evaluate([call(arguments)], AGENT).matched}
    return None if len(reached) == 2 else "#1" in reached


@pytest.mark.parametrize(
    ("expected", "values"),
    [
        (True, ["1001", '"5000"', "5e3", '" +5E3 "', "1000.0000000000000001", "1e" + "9" * 40, "9" * 9000]),
        (False, ["1000", "1000.0", "1e3", '"1000"', "-5000", "1e-" + "9" * 40, "0e" + "9" * 40, "-1e999999"]),
        (
            None,
            ["true", "null", "[5]", "{}", "NaN", "-Infinity", '"NaN"', '"5,000"', '""', '"1_0"', '"\\u0665"'],
        ),
    ],
)
def test_numbers_compare_exactly(expected, values):
    assert [truth(f'{{"amount": {value}}}') for value in values] == [expected] * len(values)


@pytest.mark.parametrize(
    ("arguments", "path", "expected"),
    [
        ("", "a", False),
        ('{"b": 5000}', "a", False),
        ('{"a": 5', "a", None),
        ("[]", "0", None),
        ('{"a": 5} {"a": 5000}', "a", None),
        ('{"a": {"b": 5000}}', "a.b", True),
        ('{"a.b": 5000}', "a.b", True),
        ('{"a.b": 1, "a": {"b": 5000}}', "a.b", None),
        ('{"a": [1, {"b.c": 5000}]}', "a.1.b.c", True),
        ('{"a": [5000]}', "a.1", False),
        ('{"a": [{"b": 1}]}', "a.b", None),
        ('{"a": "{\\"b\\": 1}"}', "a.b", None),
        ('{"a": 1, "b": ' + "[" * 127 + "]" * 127 + "}", "a", False),
        ('{"a": 1, "b": ' + "[" * 128 + "]" * 128 + "}", "a", None),
        pytest.param('{"a": 1, "b": ' + "[" * 100_000, "a", None, id="bottomless"),
    ],
)
def test_paths_and_shapes(arguments, path, expected):
    assert truth(arguments, path) is expected


def test_every_value_of_a_repeated_key_is_judged():
    compiled = policy(inspector(rule("reject", arg_gt={"a.b": 10}, arg_lt={"a.b": 20})))
    assert verdict(compiled, '{"a": {"b": 1, "b": 15, "b": 30}}') == "reject"
    assert verdict(compiled, '{"a": {"b": 15}, "\\u0061": {}}') == "reject"
    assert verdict(compiled, '{"a": {"b": 1, "b": 30}}') == "allow"


def test_too_many_repeats_are_unreadable():
    text = "{" + ",".join(f'"k{n}": 1, "k{n}": 2' for n in range(200)) + "}"
    assert parse_arguments(Reading("pay", text)) == [None]


@pytest.mark.parametrize(
    ("source", "arguments", "expected"),
    [
        ("args.a > 1000", '{"a": 1000.5}', True),
        ("args.a > 1000.5", '{"a": 1000}', False),
        ("args.a == 5000", '{"a": 5e3}', True),
        ("args.a * 2 > 10", '{"a": 5.5}', True),
        ("args.a * 1.5 == 3", '{"a": 2}', True),
        ("double(args.a) > 1000", '{"a": "5000"}', True),
        ("args.a > 1000", '{"a": 1000.0000000000000001}', None),
        ("args.a > 1000", '{"a": NaN}', None),
        ("args.a > 1000", "{}", None),
        ("has(args.a) && args.a > 1000", "{}", False),
        ("has(args.a)", "{", None),
        ("args.a", '{"a": "yes"}', None),
        ("args.a == 'x'", '{"a": "x\\u0000y"}', None),
        ("args.a == 'x'", '{"a": "\\ud800"}', None),
        ("args['a'] == 1", '{"a": 1, "a\\u0000": 2}', None),
        ("args.a == 1", '{"a": 1, "b": "\\u0000"}', True),
        ("'x' in args.a", '{"a": ["x\\u0000"]}', None),
        ("args.a == ['x']", '{"a": ["x\\u0000"]}', None),
        ("args.a == {'k': 'x'}", '{"a": {"k": "x\\u0000"}}', None),
        ("'a' in args && args.b == 1", '{"a": 1, "b": 1}', True),
        ("args.size() == 2 && args.b == 1", '{"a": 1, "b": 1}', True),
        ("args.exists (k, args[k] == 2)", '{"a": 1, "b": 2}', True),
        ("args.a.lowerAscii().contains('drop')", '{"a": "DROP t"}', True),
        ("tool == 'pay' && agent.name == 'bot' && agent.tier == 'api'", "{", True),
    ],
)
def test_cel(source, arguments, expected):
    [parsed] = parse_arguments(Reading("pay", arguments))
    assert Condition(source).evaluate(Facts(parsed, "pay", AGENT)) is expected


@pytest.mark.parametrize("source", ["args.a >", "amount > 1", "tool", "1 < 2.0 && nope", "true\0 && false"])
def test_bad_cel_is_refused(source):
    with pytest.raises(PolicyError, match="the condition"):
        Condition(source)


@pytest.mark.parametrize(
    ("glob", "name", "namespace", "covered"),
    [
        ("DELETE_*", "Delete_User", "", True),
        ("delete_*", "delete_\nuser", "", True),
        ("delete", "delete_user", "", False),
        ("Bash.git", "Bash.git.status", "", True),
        ("Bash.g?t", "Bash.git.status", "", True),
        ("Bash.git", "Bash.github", "", False),
        ("github.merge", "merge", "github", True),
        ("merge", "merge", "github", True),
        ("github.merge", "merge", "gitlab", False),
        pytest.param("*a" * 50 + "b", "a" * 5000, "", False, id="backtracking"),
    ],
)
def test_globs(glob, name, namespace, covered):
    result = policy(inspector(rule("reject", glob))).evaluate([call(tool=name, namespace=namespace)], AGENT)
    assert result.verdict == ("reject" if covered else "allow")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"order": {"Total": 5000}}', "reject"),
        ('{"order": {"total": 5, "TOTAL": 5000}}', "reject"),
        ('{"Order": {"total": 5000}}', "reject"),
        ('{"Order.total": 5000}', "reject"),
        ('{"order": {"total": 5, "Totals": 5000}, "Total": 5000}', "allow"),
    ],
)
def test_a_threshold_cannot_read_a_key_in_another_letter_case(arguments, expected):
    assert verdict(policy(inspector(rule("reject", arg_gt={"order.total": 100}))), arguments) == expected


def test_a_long_text_may_repeat_fewer_keys():
    compiled = policy(inspector(rule("reject", arg_gt={"n": 100})))
    padded = f'{{"pad": "{"x" * 40_000}", "n": 1, "n": 2'
    assert verdict(compiled, padded + "}") == "allow"
    assert verdict(compiled, padded + ', "n": 3}') == "reject"


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ('{"a": 0, "b": 0, "c": 0}', ""),
        ('{"a": 0, "b": 1, "c": 1}', "#2"),
        ('{"a": 0, "b": 0}', "#3"),
        ('{"a": 0, "b": 0, "c": "\\u0000"}', "#3"),
        ('{"a": 1, "b": 0, "c": "\\u0000"}', "#1"),
    ],
)
def test_several_conditions_on_one_tool_are_each_judged_by_themselves(arguments, rule):
    rules = [{"tool": "t", "when": f"args.{name} == 1 // note", "verdict": "reject"} for name in "abc"]
    engine = Engine(policy_of(*rules))
    engine.inspect(Call((Reading("t", arguments),)))
    assert engine.events[0].request.rulings[0].rule == rule


NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,20})?", fullmatch=True)
ODD = st.sampled_from(
    ["NaN", "-Infinity", "-0", "01", "1.", '"\\ud800"', '"\\u0000"', '"\t"', "[1,]", '{"a":1,"a":2}']
)


@given(st.lists(NUMBERS | ODD | st.text(max_size=5).map(json.dumps), max_size=3))
def test_short_arguments_are_read_exactly_as_long_ones(values):
    text = '{"a": [%s]}' % ", ".join(values)  # noqa: UP031
    assert repr(parse_arguments(Reading("t", text))) == repr(parse_arguments(Reading("t", text + " " * 300)))
