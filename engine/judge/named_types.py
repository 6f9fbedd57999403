"""Whether a policy spares a tool type its warm-up, told from the rules alone, with no call at hand."""

from collections.abc import Iterable, Iterator, Sequence

from holdgate.engine.judge.routing import names_a_type
from holdgate.engine.policy.editing import is_unconditional
from holdgate.engine.policy.names import Glob
from holdgate.schemas.policy import ASKING, PolicyDocument, Rule

_CLEARED = {("interactive", "check"), ("subagent", "check")}


class AskingRules:
    """Of one document, those that a call which could be cleared can meet."""

    def __init__(self, document: PolicyDocument) -> None:
        self._inspectors = [
            [(Glob(rule.tool), rule) for rule in part.rules if _CLEARED & rule.audiences()]
            + ([(Glob("*"), Rule(tool="*", verdict=part.default))] if part.default else [])
            for part in document.inspectors
            if part.mode == "enforce"
        ]

    def taking(self, names: Sequence[str]) -> Iterator[Rule]:
        """In each inspector: the first that sends such calls to the judge, or that asks about them all."""
        for rules in self._inspectors:
            for glob, rule in rules:
                if (rule.verdict == "judge" or is_unconditional(rule)) and any(map(glob.covers, names)):
                    if rule.verdict in ASKING:
                        yield rule
                    break


def is_named(layers: Iterable[AskingRules], tool: str, tool_type: str) -> bool:
    rules = [rule for layer in layers for rule in layer.taking((tool, tool_type))]
    return bool(rules) and all(names_a_type(rule.tool, rule.verdict) for rule in rules)
