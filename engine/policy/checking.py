"""Runs the tests that a policy carries."""

from collections.abc import Mapping
from typing import NamedTuple

from holdgate.engine.policy.canonical import exact_json
from holdgate.engine.policy.evaluation import Policy
from holdgate.engine.policy.plugins import PluginFactory
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.policy import PolicyDocument
from holdgate.schemas.verdicts import Agent, Verdict


class TestResult(NamedTuple):
    name: str
    expected: Verdict
    actual: Verdict
    passed: bool


def check_policy(document: PolicyDocument, plugins: Mapping[str, PluginFactory]) -> list[TestResult]:
    """Raises PolicyError if the document does not compile. A failed test is a result, not an error."""
    policy = Policy([(0, document)], plugins)
    results = []
    for position, test in enumerate(document.tests, 1):
        text = test.arguments if isinstance(test.arguments, str) else exact_json(test.arguments)
        agent = Agent(org=test.org, name=test.agent, group=test.group, tier=test.tier, owner=test.owner)
        actual = policy.evaluate([Call((Reading(test.tool, text),))], agent).verdict
        name = test.name or f"#{position} {test.tool}"
        results.append(TestResult(name, test.verdict, actual, actual == test.verdict))
    return results
