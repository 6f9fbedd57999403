"""Sets one tool's verdict in a document."""

import json
from collections.abc import Iterator, Sequence

from holdgate.engine.policy.errors import PolicyError
from holdgate.engine.policy.names import Glob
from holdgate.engine.policy.reading import validate
from holdgate.engine.policy.thresholds import comparisons
from holdgate.schemas.policy import Inspector, PolicyDocument, Rule
from holdgate.schemas.verdicts import SEVERITY


def set_rule(
    document: PolicyDocument | None,
    tool: str,
    verdict: str,
    *,
    tiers: Sequence[str] | None = None,
    summary: str | None = None,
    inspector: str | None = None,
    only_agent: str = "",
) -> PolicyDocument:
    """Puts a rule ahead of those that cover the tool, and replaces only an earlier setting of the same tool.

    The most severe inspector wins, so unless one is named the rule goes into each enforced one that has a say
    on the tool. Rules for narrower names stay in force: `Bash.rm` outlives a new rule for `Bash`.
    """
    fields = {
        "tool": tool,
        "verdict": verdict,
        "tiers": list(tiers) if tiers else None,
        "summary": summary or "",
        "when": f"agent.name == {json.dumps(only_agent, ensure_ascii=False)}" if only_agent else None,
    }
    fresh = validate(
        {"inspectors": [{"name": "tools" if inspector is None else inspector, "rules": [fields]}]}, {}
    )
    if document is None:
        return fresh
    home = fresh.inspectors[0]
    rule = home.rules[0]
    enforced = [part for part in document.inspectors if part.mode == "enforce" and not part.type]
    if rule.verdict == "judge" and any(_rejects(part, rule) for part in enforced):
        raise PolicyError(
            f"{rule.tool!r} is rejected, and cannot move straight to judge: set it to escalate first"
        )

    if inspector is None:
        targets = [part for part in enforced if part.default or _covering(part.rules, rule)] or enforced[:1]
        taken = {part.name for part in document.inspectors}
        while home.name in taken:
            home = home.model_copy(update={"name": f"{home.name}+"})
    else:
        targets = [part for part in document.inspectors if part.name == home.name]
        if targets and targets[0].type:
            raise PolicyError(f"inspector {home.name!r} is a plug-in, and holds no rules")
    parts = [_with_rule(part, rule) if part in targets else part for part in document.inspectors]
    return document.model_copy(update={"inspectors": parts if targets else [*parts, home]})


def is_unconditional(rule: Rule) -> bool:
    return not (rule.when or rule.limit or rule.after or any(comparisons(rule)))


def _has_same_condition(old: Rule, new: Rule) -> bool:
    return old.when == new.when and is_unconditional(old.model_copy(update={"when": None}))


def _covers(old: Rule, new: Rule) -> bool:
    return bool(old.audiences() & new.audiences()) and Glob(old.tool).covers(new.tool)


def _covering(rules: list[Rule], new: Rule) -> list[int]:
    return [index for index, old in enumerate(rules) if _covers(old, new)]


def _reachable(rules: list[Rule], new: Rule) -> Iterator[Rule]:
    """The rules that some call of the new rule's tool and tiers still gets to."""
    open_to = new.audiences()
    for old in rules:
        if old.audiences() & open_to:
            yield old
            if _covers(old, new) and (is_unconditional(old) or _has_same_condition(old, new)):
                open_to -= old.audiences()


def _rejects(part: Inspector, new: Rule) -> bool:
    default = [Rule(tool="*", verdict=part.default)] if part.default else []
    return any(old.verdict == "reject" and _covers(old, new) for old in _reachable(part.rules + default, new))


def _must_precede(old: Rule, new: Rule) -> bool:
    """A `limit` or an `after` outlives a new rule, unless that one is stricter."""
    return bool(old.limit or old.after) and SEVERITY[old.verdict] >= SEVERITY[new.verdict]


def _with_rule(part: Inspector, new: Rule) -> Inspector:
    covering = [index for index in _covering(part.rules, new) if not _must_precede(part.rules[index], new)]
    place = min(covering, default=len(part.rules))
    later = part.rules[place:]
    for old in _reachable(later, new):
        if _must_precede(old, new) and (_covers(new, old) or _covers(old, new)):
            raise PolicyError(
                f"a rule for {new.tool!r} would hide the {'limit' if old.limit else 'after'} on {old.tool!r} "
                f"in inspector {part.name!r}: edit the policy file instead"
            )
        if _covers(new, old) and not _covers(old, new) and SEVERITY[old.verdict] > SEVERITY[new.verdict]:
            raise PolicyError(
                f"a rule for {new.tool!r} would hide the stricter one for {old.tool!r} "
                f"in inspector {part.name!r}: edit the policy file instead"
            )
    kept = [
        old
        for old in later
        if not (
            old.tool.casefold() == new.tool.casefold()
            and _has_same_condition(old, new)
            and old.audiences() <= new.audiences()
        )
    ]
    return part.model_copy(update={"rules": [*part.rules[:place], new, *kept]})
