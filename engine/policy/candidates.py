"""Which of the rules for a tool could be the first to match its arguments."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from holdgate.engine.budget import MICROSECOND, OVER_BUDGET
from holdgate.engine.policy.conditions import Condition, Variant
from holdgate.engine.policy.errors import PolicyError
from holdgate.engine.policy.matches import Match
from holdgate.engine.policy.names import Glob
from holdgate.engine.policy.thresholds import Scale
from holdgate.schemas.verdicts import Audience

_CACHED_REGIONS = 32
_MAX_BOXES = 64
_MOST_JOINED = 100
_MOST_JOINED_CHARACTERS = 8192
_NAMED_DOUBTS = 5
_TRYING_A_RULE = 300
_COMPILING_A_CHARACTER = 2 * MICROSECOND

Box = dict[Scale, int]
"""A set of argument values: some regions on each of these scales, and anything on the others."""


class CompiledRule(NamedTuple):
    glob: Glob
    audiences: set[Audience] | None
    box: Box
    when: Condition | None
    match: Match
    doubt: str = ""
    """What leaves it only possible that its `limit` or `after` holds."""

    def mismatch(self, names: tuple[str, ...], audience: Audience, bare: str = "") -> str:
        """Why the rule cannot apply whatever the arguments, or nothing."""
        restricts = self.match.verdict != "allow"
        if not (any(map(self.glob.covers, names)) or (bare and restricts and self.glob.covers_bare(bare))):
            return "it is for another tool"
        if self.is_for(audience):
            return ""
        has_tier = any(tier == audience[0] for tier, _ in self.audiences or ())
        return f"it is for another {'source' if has_tier else 'tier'}"

    def is_for(self, audience: Audience) -> bool:
        return not self.audiences or audience in self.audiences

    def takes_any_tool(self) -> bool:
        return self.match.pattern == "*" and not (self.when and self.when.uses_tool)


class Candidates:
    """The rules for some tool names and an audience."""

    def __init__(self, rules: list[CompiledRule]) -> None:
        self.rules = rules
        self._plain = [rule for rule in rules if not rule.when]
        self._scales = list(dict.fromkeys(scale for rule in self._plain for scale in rule.box))
        self._paths = {scale.path for rule in rules for scale in rule.box}
        self._dotted = any("." in path for path in self._paths)
        self._cost = _TRYING_A_RULE * sum(1 + len(rule.box) for rule in rules)
        self._by_regions: dict[tuple[int, ...], list[Match]] = {}
        """Without conditions, the matches depend only on where each number lies among the thresholds."""

    def first_match(self, variant: Variant) -> list[Match]:
        self._pay(variant)
        if len(self._plain) < len(self.rules) and not self._no_condition_holds(variant):
            return _first_match(self.rules, variant, {})
        regions = tuple([scale.possible(variant.facts.arguments) for scale in self._scales])
        matches = self._by_regions.get(regions)
        if matches is None:
            before = variant.budget.left
            matches = _first_match(self._plain, variant, {})
            if len(self._by_regions) < _CACHED_REGIONS and variant.budget.left == before:
                self._by_regions[regions] = matches
        return matches

    def passed_over(self, variant: Variant) -> dict[str, str]:
        """Why each rule that was tried did not match."""
        reasons: dict[str, str] = {}
        self._pay(variant)
        _first_match(self.rules, variant, reasons)
        return reasons

    def _pay(self, variant: Variant) -> None:
        """Finding a path looks at every key on the way, for one in another letter case."""
        characters = variant.characters or 0
        keys = characters // 32 if self._dotted else len(variant.facts.arguments or ())
        variant.budget.spend(self._cost + len(self._paths) * (MICROSECOND + 100 * keys + characters // 4))

    @cached_property
    def _joined(self) -> str:
        """CEL's `||` is false only if every side is: an error on one side is not hidden by a false on another."""
        sides = [f"({rule.when.source}\n)" for rule in self.rules if rule.when]
        fits = 1 < len(sides) <= _MOST_JOINED and sum(map(len, sides)) <= _MOST_JOINED_CHARACTERS
        return " || ".join(sides) if fits else ""

    def _no_condition_holds(self, variant: Variant) -> bool:
        """Entering CEL is most of a slight condition's cost, and usually none holds: so all are tried at once."""
        source, budget = self._joined, variant.budget
        if not source:
            return False
        if budget.is_first(source):
            budget.settle(_COMPILING_A_CHARACTER * len(source))
        joined = _compiled(source) if budget.left > 0 else None
        return joined is not None and joined.pay_if_slight(variant) and joined.run(variant.facts) is False


def could_match(rule: CompiledRule, variant: Variant) -> bool:
    """Whether the arguments may meet the rule's thresholds and condition, whatever other rules say."""
    variant.budget.spend(len(rule.box) * (MICROSECOND + (variant.characters or 0) // 4))
    return bool(_first_match([rule], variant, {}))


@lru_cache(maxsize=1024)
def _compiled(source: str) -> Condition | None:
    try:
        return Condition(source)
    except PolicyError:  # together they pass a limit of the parser
        return None


def _first_match(rules: list[CompiledRule], variant: Variant, passed_over: dict[str, str]) -> list[Match]:
    """Each rule that is the first to match for some value of whatever is unreadable."""
    facts = variant.facts
    possible: Box = {}
    untaken: list[Box] = [{}]
    unreadable: tuple[str, ...] = ()
    matches = []
    for _, _, box, when, match, doubt in rules:
        doubts = unreadable
        for scale, wanted in box.items():
            regions = possible.get(scale) or possible.setdefault(scale, scale.possible(facts.arguments))
            if not regions & wanted:
                passed_over[match.rule] = scale.unmet
                break
            if regions & ~wanted and len(doubts) < _NAMED_DOUBTS and scale.path not in doubts:
                doubts += (scale.path,)
        else:
            if doubts:
                variant.budget.spend(MICROSECOND * (2 + len(untaken) * len(box)))
                if not any(_overlap(part, box, possible) for part in untaken):
                    continue
            holds: bool | None = True
            if when and not when.pay(variant):
                holds, doubts = None, (f"the condition of rule {match.rule} is {OVER_BUDGET}", *doubts)
            elif when and (holds := when.run(facts)) is None:
                doubts += (f"the condition of rule {match.rule}",)
            if holds is False:
                passed_over[match.rule] = "its condition is false"
                continue
            if doubt:
                holds, doubts = None, (*doubts, doubt)
            if not (unreadable := doubts[:_NAMED_DOUBTS]):
                return [match]
            matches.append(match._replace(unreadable=unreadable))
            if holds and not (untaken := _without(untaken, box, possible)):
                break
    return matches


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
