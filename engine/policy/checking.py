"""Runs the tests that a policy carries."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from holdgate.engine.budget import MICROSECOND, OVER_BUDGET, RESPONSE_BUDGET, Budget
from holdgate.engine.history.org import History
from holdgate.engine.policy.canonical import exact_json
from holdgate.engine.policy.errors import PolicyError
from holdgate.engine.policy.evaluation import Policy
from holdgate.engine.policy.plugins import PluginFactory
from holdgate.engine.policy.reading import MAX_POLICY_BYTES, read_with_lines
from holdgate.engine.policy.remembering.recall import Past
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.durations import parse_duration
from holdgate.schemas.history import Background
from holdgate.schemas.policy import EarlierCall, PolicyDocument, PolicyTest
from holdgate.schemas.verdicts import Agent, Verdict

_TESTS_BUDGET = 20 * RESPONSE_BUDGET
_RUNNING_A_CALL = 50 * MICROSECOND
_NOW = 1 << 42
"""Any fixed time that is later than the longest duration."""


class TestResult(NamedTuple):
    name: str
    expected: Verdict
    actual: Verdict
    passed: bool


def read_and_check(
    data: bytes, plugins: Mapping[str, PluginFactory], max_bytes: int = MAX_POLICY_BYTES
) -> tuple[PolicyDocument, list[TestResult]]:
    """For a file, so that what only compiling finds has its line too."""
    document, lines = read_with_lines(data, max_bytes)
    try:
        return document, check_policy(document, plugins)
    except PolicyError as error:
        if error.path and error.path in lines:
            raise PolicyError(f"line {lines[error.path]}, {error}") from None
        raise


def check_policy(document: PolicyDocument, plugins: Mapping[str, PluginFactory]) -> list[TestResult]:
    """Raises PolicyError if the document does not compile or its tests cost too much. A failed test is a result."""
    policy = Policy([(0, document)], plugins)
    enforced = [inspector for inspector in document.inspectors if inspector.mode == "enforce"]
    if document.tests and len(enforced) < len(document.inspectors):  # a shadow changes no test's verdict
        policy = Policy([(0, document.model_copy(update={"inspectors": enforced}))], plugins)
    results, left = [], _TESTS_BUDGET
    for position, test in enumerate(document.tests, 1):
        history = History()
        for ago, made in _in_order(test):
            budget, past = Budget(), Past(history, _NOW - ago, Background(made.session, made.user))
            evaluation = policy.evaluate([_call_of(made)], _agent_of(made), budget=budget, past=past)
            if evaluation.recall:
                history.record(evaluation.recall.trace(), past.now)
            left -= RESPONSE_BUDGET - budget.left + _RUNNING_A_CALL
            if left < 0:
                raise PolicyError(
                    f"the first {position} tests together are {OVER_BUDGET}: use fewer or smaller ones"
                )
        actual = evaluation.verdict
        name = test.name or f"#{position} {test.tool}"
        results.append(TestResult(name, test.verdict, actual, actual == test.verdict))
    return results


def _in_order(test: PolicyTest) -> Iterator[tuple[int, PolicyTest]]:
    """Each call with how long ago it was made, ending with the test's own."""
    for earlier in sorted(test.history, key=_ago, reverse=True):
        made = test.model_copy(update=earlier.model_dump(exclude={"ago", "times"}, exclude_none=True))
        yield from [(_ago(earlier), made)] * earlier.times
    yield 0, test


def _ago(earlier: EarlierCall) -> int:
    return parse_duration(earlier.ago)


def _call_of(test: PolicyTest) -> Call:
    text = test.arguments if isinstance(test.arguments, str) else exact_json(test.arguments)
    return Call((Reading(test.tool, text),), namespace=test.upstream if test.source == "mcp" else "")


def _agent_of(test: PolicyTest) -> Agent:
    fields = test.model_dump(include={"org", "group", "tier", "owner", "upstream", "model"})
    return Agent(name=test.agent, entrance=test.source, **fields)
