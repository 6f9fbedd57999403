"""What a change of policy takes away, from the documents alone, so that it is said though no call was recorded.

Conditions in CEL are compared as text. In doubt a rule is reported, with "may".
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from holdgate.engine.policy.names import Glob
from holdgate.engine.policy.thresholds import Scale, comparisons
from holdgate.schemas.policy import ASKING, Inspector, PolicyDocument, Rule
from holdgate.schemas.verdicts import SEVERITY

MOST_RULES = 500
"""On each side. Every rule is compared with every other."""

_WILDCARD = re.compile(r"[*?\[]")
_glob = lru_cache(4 * MOST_RULES)(Glob)


def loosenings(before: Sequence[PolicyDocument], after: Sequence[PolicyDocument]) -> list[str]:
    """A sentence for each rule or plug-in whose calls could get off more lightly. Each side is all its layers."""
    old, new = _enforced(before), _enforced(after)
    changed = [part for part in old if part not in new]
    if changed and max(sum(len(part.rules) for part in side) for side in (old, new)) > MOST_RULES:
        return [f"With over {MOST_RULES} rules, they are not compared one by one: read the difference."]
    return [sentence for part in changed for sentence in _lost_from(part, new)]


def _enforced(documents: Sequence[PolicyDocument]) -> list[Inspector]:
    return [part for document in documents for part in document.inspectors if part.mode == "enforce"]


def _with_default(part: Inspector) -> list[Rule]:
    return [*part.rules, Rule(tool="*", verdict=part.default or "allow")]


def _lost_from(part: Inspector, after: list[Inspector]) -> Iterator[str]:
    if part.type:
        yield f"The plug-in inspector {part.name} is removed, in shadow or set up differently."
        return
    rules = _with_default(part)
    successors = sorted((each for each in after if not each.type), key=lambda each: each.name != part.name)
    lists = [_with_default(each) for each in successors] or [[Rule(tool="*", verdict="allow")]]
    for position, rule in enumerate(rules):
        ahead = rules[:position]
        if rule.verdict == "allow" or any(_takes_all(each, rule) for each in ahead):
            continue
        weaker = [_first_weaker(rule, ahead, each) for each in lists]
        if found := all(weaker) and max(filter(None, weaker), key=lambda each: SEVERITY[each[0].verdict]):
            taker, certain = found
            name = f"Rule {rule.id or f'#{position + 1}'}" if rule is not rules[-1] else "The default"
            subject = f" for {rule.tool}" if rule is not rules[-1] else ""
            calls = "Its calls" if certain else "Some of its calls"
            if taker.tool != "*" and not _glob(taker.tool).covers(rule.tool):
                calls = f"Its calls to {taker.tool}"
            yield (
                f"{name} of {part.name} says {_terms(rule)}{subject}. "
                f"{calls} {'will' if certain else 'may'} get {_terms(taker)} instead."
            )


def _first_weaker(rule: Rule, ahead: list[Rule], rules: list[Rule]) -> tuple[Rule, bool] | None:
    """The first milder rule that could take a call of `rule`, and whether it takes them all."""
    alone = True
    for each in rules:
        takes_all = _takes_all(each, rule)
        if not takes_all and (not _overlap(each, rule) or any(_takes_all(old, each) for old in ahead)):
            continue
        if not _is_as_strict(each, rule):
            return each, takes_all and alone
        if takes_all:
            break
        alone = False
    return None


def _is_as_strict(new: Rule, old: Rule) -> bool:
    if new.verdict == "reject":
        return True
    if old.verdict == "redact":  # an approval would release the call unmasked
        return new.verdict == "redact" and (not new.redact or set() < set(old.redact) <= set(new.redact))
    if SEVERITY[new.verdict] < SEVERITY[old.verdict] or new.approvals < old.approvals:
        return False
    return not old.approvers or set() < set(new.approvers or ()) <= set(old.approvers)


def _terms(rule: Rule) -> str:
    if rule.verdict == "redact":
        return f"redact (masking {', '.join(rule.redact)})" if rule.redact else "redact (removing the call)"
    if rule.verdict in ASKING:
        people = "1 person" if rule.approvals == 1 else f"{rule.approvals} people"
        return f"{rule.verdict} ({people}{' of ' + ', '.join(rule.approvers) if rule.approvers else ''})"
    return rule.verdict


def _takes_all(one: Rule, other: Rule) -> bool:
    """Whether `one` certainly matches every call that `other` does."""
    if not (_glob(one.tool).covers(other.tool) and one.audiences() >= other.audiences()):
        return False
    if one.when not in (None, other.when) or one.after not in (None, other.after):
        return False
    if one.limit:
        same_total = other.limit and other.limit.model_copy(update={"max": one.limit.max}) == one.limit
        if not (other.limit and same_total and one.limit.max <= other.limit.max):
            return False
    return all(its & ~ones == 0 for ones, its in _regions(one, other))


def _overlap(one: Rule, other: Rule) -> bool:
    """Whether some call might match both."""
    if not (_glob(one.tool).covers(other.tool) or _glob(other.tool).covers(one.tool)):
        (start, *wild), (other_start, *other_wild) = (
            _WILDCARD.split(each.tool.casefold()) for each in (one, other)
        )
        if not (wild and other_wild and (start.startswith(other_start) or other_start.startswith(start))):
            return False
    return bool(one.audiences() & other.audiences()) and all(ones & its for ones, its in _regions(one, other))


def _regions(one: Rule, other: Rule) -> Iterator[list[int]]:
    """For each argument that either compares, the values that each accepts."""
    sides = [list(comparisons(rule)) for rule in (one, other)]
    for path in {path for side in sides for path, _, _ in side}:
        scale = Scale(path, [number for side in sides for at, _, number in side if at == path])
        accepted = [-1, -1]
        for index, side in enumerate(sides):
            for at, operator, number in side:
                if at == path:
                    accepted[index] &= scale.satisfying(operator, number)
        yield accepted
