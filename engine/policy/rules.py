"""The inspector that holds rules: the first match takes the call."""

from collections import defaultdict
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from holdgate.engine.policy.arguments import parse_arguments
from holdgate.engine.policy.conditions import Condition, Facts
from holdgate.engine.policy.errors import PolicyError
from holdgate.engine.policy.names import Glob, names_of
from holdgate.engine.policy.outcomes import Outcome, Step
from holdgate.engine.policy.thresholds import Scale, comparisons
from holdgate.engine.tools import Part
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.durations import parse_duration
from holdgate.schemas.policy import Inspector, Rule
from holdgate.schemas.verdicts import Agent, Tier

_CACHED_NAMES = 4096
_CACHED_NAME_LENGTH = 256
_CACHED_REGIONS = 32
_MAX_BOXES = 64
_MOST_JOINED = 100
_NAMED_DOUBTS = 5
_NEEDING_A_PERSON = ("escalate", "reject")

Box = dict[Scale, int]
"""A set of argument values: some regions on each of these scales, and anything on the others."""


class Subject:
    """One part of one reading. Its arguments are parsed at most once, and only if a rule needs them."""

    __slots__ = ("_variants", "agent", "names", "part", "reading")

    def __init__(self, call: Call, reading: Reading, part: Part, agent: Agent, variants: list[Facts]) -> None:
        """The parts of a reading share `variants`, which starts empty."""
        self.reading = reading
        self.part = part
        self.names = names_of(call, reading, part.type)
        self.agent = agent
        self._variants = variants

    def variants(self) -> list[Facts]:
        if not self._variants:
            for arguments in parse_arguments(self.reading):
                self._variants.append(Facts(arguments, self.reading.name, self.agent))
        return self._variants


class _Rule(NamedTuple):
    glob: Glob
    tiers: list[Tier] | None
    box: Box
    when: Condition | None
    outcome: Outcome

    def mismatch(self, names: tuple[str, ...], tier: Tier) -> str:
        """Why the rule cannot apply whatever the arguments, or nothing."""
        if not any(map(self.glob.covers, names)):
            return "it is for another tool"
        return "it is for another tier" if self.tiers and tier not in self.tiers else ""


class _Candidates:
    """The rules for some tool names and a tier."""

    def __init__(self, rules: list[_Rule]) -> None:
        self.rules = rules
        # Entering CEL is most of its cost, and usually no condition holds: so all are tried at once first.
        self._any_condition = _any_of(tuple(rule.when.source for rule in rules if rule.when))
        self._plain = [rule for rule in rules if not rule.when]
        self._scales = list(dict.fromkeys(scale for rule in self._plain for scale in rule.box))
        self._by_regions: dict[tuple[int, ...], list[Outcome]] = {}
        """Without conditions, the outcomes depend only on where each number lies among the thresholds."""

    def first_match(self, facts: Facts) -> list[Outcome]:
        if len(self._plain) < len(self.rules) and not (
            self._any_condition and self._any_condition.evaluate(facts) is False
        ):
            return _first_match(self.rules, facts, {})
        regions = tuple([scale.possible(facts.arguments) for scale in self._scales])
        outcomes = self._by_regions.get(regions)
        if outcomes is None:
            outcomes = _first_match(self._plain, facts, {})
            if len(self._by_regions) < _CACHED_REGIONS:
                self._by_regions[regions] = outcomes
        return outcomes


@lru_cache(maxsize=1024)
def _any_of(sources: tuple[str, ...]) -> Condition | None:
    """CEL's `||` is false only if every side is: an error on one side is not hidden by a false on another."""
    if not 0 < len(sources) <= _MOST_JOINED:
        return None
    try:
        return Condition(" || ".join(f"({source}\n)" for source in sources))
    except PolicyError:  # together they pass a limit of the parser
        return None


class RuleInspector:
    def __init__(self, inspector: Inspector) -> None:
        thresholds: dict[str, list[Decimal]] = defaultdict(list)
        for rule in inspector.rules:
            for path, _, threshold in comparisons(rule):
                thresholds[path].append(threshold)
        scales = {path: Scale(path, values) for path, values in thresholds.items()}
        self._rules = [
            _compile(rule, inspector.name, rule.id or f"#{position}", scales)
            for position, rule in enumerate(inspector.rules, 1)
        ]
        self.rule_names = [(inspector.name, rule.outcome.rule) for rule in self._rules]
        if inspector.default:
            default = Outcome(inspector.name, "default", inspector.default, pattern="*")
            self._rules.append(_Rule(Glob("*"), None, {}, None, default))
        self._by_name: dict[tuple[tuple[str, ...], Tier], _Candidates] = {}

    def inspect(self, subject: Subject) -> list[Outcome]:
        """Every outcome that the reading could have: at most one, unless it is ambiguous or unreadable."""
        candidates = self._candidates(subject.names, subject.agent.tier)
        rules = candidates.rules
        outcomes = self._for_any_program(subject) if subject.part.unknown else []
        if rules and not rules[0].box and not rules[0].when:
            outcomes.append(rules[0].outcome)
        elif rules:
            for facts in subject.variants():
                outcomes += candidates.first_match(facts)
        return outcomes

    def _for_any_program(self, subject: Subject) -> list[Outcome]:
        """A command that cannot be read might be one that a rule names. A person is asked, at the least."""
        below, tier = f"{subject.part.type.casefold()}.", subject.agent.tier
        return [
            rule.outcome._replace(verdict="escalate", unreadable=("the command",))
            for rule in self._rules
            if rule.outcome.verdict in _NEEDING_A_PERSON
            and rule.outcome.pattern.casefold().startswith(below)
            and (not rule.tiers or tier in rule.tiers)
        ]

    def explain(self, subject: Subject) -> list[Step]:
        passed_over: dict[str, str] = {}
        rules = self._candidates(subject.names, subject.agent.tier).rules
        taken = {
            outcome.rule: outcome
            for facts in subject.variants()
            for outcome in _first_match(rules, facts, passed_over)
        }
        steps = []
        for rule in self._rules:
            name = rule.outcome.rule
            if name not in taken:
                why = rule.mismatch(subject.names, subject.agent.tier)
                why = why or passed_over.get(name, "an earlier rule takes the call")
            elif taken[name].unreadable:
                why = f"it could take the call (unreadable: {', '.join(taken[name].unreadable)})"
            else:
                why = "no rule takes the call" if name == "default" else "it matches"
            steps.append(Step(name, rule.outcome.verdict, name in taken, why))
        return steps

    def _candidates(self, names: tuple[str, ...], tier: Tier) -> _Candidates:
        candidates = self._by_name.get((names, tier))
        if candidates is None:
            candidates = _Candidates([rule for rule in self._rules if not rule.mismatch(names, tier)])
            if max(map(len, names)) <= _CACHED_NAME_LENGTH:
                if len(self._by_name) >= _CACHED_NAMES:
                    self._by_name.clear()
                self._by_name[names, tier] = candidates
        return candidates


def _compile(rule: Rule, inspector: str, name: str, scales: dict[str, Scale]) -> _Rule:
    box: Box = {}
    for path, operator, threshold in comparisons(rule):
        scale = scales[path]
        box[scale] = box.get(scale, -1) & scale.satisfying(operator, threshold)
    try:
        when = Condition(rule.when) if rule.when else None
    except PolicyError as error:
        raise PolicyError(f"inspector {inspector!r}, rule {name!r}, when: {error}") from None
    timeout_ms = parse_duration(rule.timeout) if rule.timeout else None
    outcome = Outcome(
        inspector,
        name,
        rule.verdict,
        rule.summary,
        tuple(rule.redact),
        rule.approvals,
        timeout_ms,
        pattern=rule.tool,
    )
    return _Rule(Glob(rule.tool), rule.tiers, box, when, outcome)


def _first_match(rules: list[_Rule], facts: Facts, passed_over: dict[str, str]) -> list[Outcome]:
    """Each rule that is the first to match for some value of whatever is unreadable."""
    possible: Box = {}
    untaken: list[Box] = [{}]
    unreadable: tuple[str, ...] = ()
    outcomes = []
    for _, _, box, when, outcome in rules:
        doubts = unreadable
        for scale, wanted in box.items():
            regions = possible.get(scale) or possible.setdefault(scale, scale.possible(facts.arguments))
            if not regions & wanted:
                passed_over[outcome.rule] = scale.unmet
                break
            if regions & ~wanted and scale.path not in doubts:
                doubts += (scale.path,)
        else:
            if doubts and not any(_overlap(part, box, possible) for part in untaken):
                continue
            holds = when.evaluate(facts) if when else True
            if holds is False:
                passed_over[outcome.rule] = "its condition is false"
                continue
            unreadable = doubts if holds else (*doubts, f"the condition of rule {outcome.rule}")
            if not unreadable:
                return [outcome]
            outcomes.append(outcome._replace(unreadable=unreadable[:_NAMED_DOUBTS]))
            if holds and not (untaken := _without(untaken, box, possible)):
                break
    return outcomes


def _overlap(part: Box, box: Box, possible: Box) -> bool:
    return all(part.get(scale, possible[scale]) & wanted for scale, wanted in box.items())


def _without(parts: list[Box], box: Box, possible: Box) -> list[Box]:
    """The values that lie outside the box. Past a limit it removes none, which errs towards severity."""
    rest = []
    for part in parts:
        if not _overlap(part, box, possible):
            rest.append(part)
            continue
        for scale, wanted in box.items():
            regions = part.get(scale, possible[scale])
            if regions & ~wanted:
                rest.append(part | {scale: regions & ~wanted})
                part = part | {scale: regions & wanted}
    return rest if len(rest) <= _MAX_BOXES else parts
