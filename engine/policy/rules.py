"""The inspector that holds rules: the first match takes the call."""

from collections import defaultdict
from decimal import Decimal
from itertools import product

from holdgate.engine.budget import MICROSECOND, OVER_BUDGET, Budget
from holdgate.engine.policy.candidates import Box, Candidates, CompiledRule
from holdgate.engine.policy.conditions import Condition
from holdgate.engine.policy.errors import PolicyError, within
from holdgate.engine.policy.matches import Match, Step
from holdgate.engine.policy.names import Glob
from holdgate.engine.policy.remembering.clauses import LimitClause, Trigger
from holdgate.engine.policy.remembering.index import RememberingRule
from holdgate.engine.policy.subjects import Subject
from holdgate.engine.policy.thresholds import Scale, comparisons
from holdgate.engine.tools import Part
from holdgate.schemas.durations import parse_duration
from holdgate.schemas.policy import Inspector, Rule
from holdgate.schemas.verdicts import Audience

_CACHED_NAMES = 4096
_CACHED_NAME_LENGTH = 256
_NEEDING_A_PERSON = ("escalate", "reject")
_UNPARSED = f"the arguments are {OVER_BUDGET}"


class RuleInspector:
    def __init__(self, inspector: Inspector) -> None:
        thresholds: dict[str, list[Decimal]] = defaultdict(list)
        for rule in inspector.rules:
            for path, _, threshold in comparisons(rule):
                thresholds[path].append(threshold)
        scales = {path: Scale(path, values) for path, values in thresholds.items()}
        self._rules: list[CompiledRule] = []
        self.remembering: dict[int, RememberingRule] = {}
        """By position."""
        for position, rule in enumerate(inspector.rules):
            with within(position, "when"):
                self._rules.append(_compile(rule, inspector.name, rule.id or f"#{position + 1}", scales))
            if rule.limit or rule.after:
                with within(position, "after", "when"):
                    self.remembering[position] = _remembering(rule, self._rules[position])
        self.rule_names = [(inspector.name, rule.match.rule) for rule in self._rules]
        if inspector.default:
            default = Match(inspector.name, "default", inspector.default, pattern="*")
            self._rules.append(CompiledRule(Glob("*"), None, {}, None, default))
        self._for_any_tool = {rule.match.rule for rule in self._rules if rule.takes_any_tool()}
        self._by_name: dict[tuple[object, ...], Candidates] = {}

    def inspect(self, subject: Subject, budget: Budget) -> list[Match]:
        """Every match that the subject could have: at most one, unless it is ambiguous or unreadable."""
        audience = subject.agent.audience
        matches = self._for_any_program(subject.part, audience, budget) if subject.part.unknown else []
        matches += self._first_match(subject, budget)
        if subject.is_wrapper:  # the calls inside it meet these rules, and it does nothing else
            return [match for match in matches if match.rule not in self._for_any_tool]
        # Added to what the whole name gets, so that a bare name can only make the verdict more severe.
        for part in subject.bare:
            further = self._for_any_program(part, audience, budget) if part.unknown else []
            further += self._first_match(subject, budget, part.type)
            known = set(matches)
            matches += [each for each in further if each.verdict != "allow" and each not in known]
        if subject.any_tool:
            budget.spend(3 * MICROSECOND * len(self._rules))
            matches += [
                rule.match.in_doubt(subject.any_tool)
                for rule in self._rules
                if rule.match.verdict != "allow" and rule.is_for(audience)
            ]
        return matches

    def always_rejects(self, subject: Subject, budget: Budget) -> bool:
        """Whatever the arguments and the history. A condition that reads neither is settled here."""
        bare_names = ["", *(part.type for part in subject.bare)]
        budget.spend(MICROSECOND * len(self._rules) * len(bare_names))
        return any(self._reaches_only_rejects(subject, budget, bare) for bare in bare_names)

    def _reaches_only_rejects(self, subject: Subject, budget: Budget, bare: str) -> bool:
        unread = subject.unread(budget)
        for position, rule in enumerate(self._rules):
            if rule.mismatch(subject.names, subject.agent.audience, bare):
                continue
            holds: bool | None = True
            if rule.when:
                holds = rule.when.run(unread.facts) if rule.when.pay(unread) else None
            if holds is not False and rule.match.verdict != "reject":
                return False
            if holds and not rule.box and position not in self.remembering:
                return True
        return False

    def _first_match(self, subject: Subject, budget: Budget, bare: str = "") -> list[Match]:
        candidates = self._candidates(subject, bare)
        rules = candidates.rules
        if not rules:
            return []
        if not (rules[0].box or rules[0].when or rules[0].doubt):
            return [rules[0].match]
        if variants := subject.variants(budget):
            return [match for variant in variants for match in candidates.first_match(variant)]
        return [
            match._replace(unreadable=(_UNPARSED,)) if match.unreadable else match
            for match in candidates.first_match(subject.unread(budget))
        ]

    def _for_any_program(self, part: Part, audience: Audience, budget: Budget) -> list[Match]:
        """A command that cannot be read might be one that a rule names. A person is asked, at the least."""
        budget.spend(MICROSECOND * len(self._rules))
        below = f"{part.type.casefold()}."
        return [
            rule.match.in_doubt("the command")
            for rule in self._rules
            if rule.match.verdict in _NEEDING_A_PERSON
            and rule.match.pattern.casefold().startswith(below)
            and rule.is_for(audience)
        ]

    def explain(self, subject: Subject, budget: Budget, spare: Budget) -> list[Step]:
        """`budget` is used as a decision would use it, and `spare` pays for saying why."""
        spare.spend(2 * MICROSECOND * len(self._rules) * (1 + len(subject.bare)))
        names, audience = subject.names, subject.agent.audience
        bare_names = ["", *(part.type for part in subject.bare)]
        passed_over = {
            rule.compiled.match.rule: rule.why_not()
            for rule in self.remembering.values()
            if rule not in subject.holding
        }
        for bare, variant in product(bare_names, subject.variants(spare)):
            passed_over |= self._candidates(subject, bare).passed_over(variant)
        taken = {match.rule: match for match in reversed(self.inspect(subject, budget))}
        steps = []
        for rule in self._rules:
            name, verdict = rule.match.rule, rule.match.verdict
            if name in taken:
                why, verdict = _why_taken(taken[name], rule.mismatch(names, audience)), taken[name].verdict
            elif subject.is_wrapper and name in self._for_any_tool:
                why = "it is tried on the calls that the script makes"
            else:
                why = min(rule.mismatch(names, audience, bare) for bare in bare_names)
                why = why or passed_over.get(name, "an earlier rule takes the call")
            steps.append(Step(name, verdict, name in taken, why))
        return steps

    def _candidates(self, subject: Subject, bare: str) -> Candidates:
        """A rule that remembers is among them only if its `limit` and `after` hold, or may."""
        names, audience, holding = subject.names, subject.agent.audience, subject.holding
        doubts = (
            {at: holding[rule] for at, rule in self.remembering.items() if rule in holding} if holding else {}
        )
        key = (names, audience, bare, *doubts.items())
        candidates = self._by_name.get(key)
        if candidates is None:
            candidates = Candidates(
                [
                    rule._replace(doubt=doubts[at]) if at in doubts else rule
                    for at, rule in enumerate(self._rules)
                    if (at in doubts or at not in self.remembering)
                    and not rule.mismatch(names, audience, bare)
                ]
            )
            if max(map(len, names)) <= _CACHED_NAME_LENGTH:
                if len(self._by_name) >= _CACHED_NAMES:
                    self._by_name.clear()
                self._by_name[key] = candidates
        return candidates


def _why_taken(match: Match, mismatch: str) -> str:
    if match.unreadable:
        return f"it could take the call (unreadable: {', '.join(match.unreadable)})"
    if mismatch:
        return "it matches the name beneath the prefix"
    return "no rule takes the call" if match.rule == "default" else "it matches"


def _remembering(rule: Rule, compiled: CompiledRule) -> RememberingRule:
    try:
        after = Trigger(rule, rule.after) if rule.after else None
    except PolicyError as error:
        match = compiled.match
        raise PolicyError(
            f"inspector {match.inspector!r}, rule {match.rule!r}, after.when: {error}"
        ) from None
    return RememberingRule(compiled, LimitClause.of(rule, rule.limit) if rule.limit else None, after)


def _compile(rule: Rule, inspector: str, name: str, scales: dict[str, Scale]) -> CompiledRule:
    box: Box = {}
    for path, operator, threshold in comparisons(rule):
        scale = scales[path]
        box[scale] = box.get(scale, -1) & scale.satisfying(operator, threshold)
    try:
        when = Condition(rule.when) if rule.when else None
    except PolicyError as error:
        raise PolicyError(f"inspector {inspector!r}, rule {name!r}, when: {error}") from None
    rejoin_ms = parse_duration(rule.rejoin) if rule.rejoin else None
    timeout_ms = parse_duration(rule.timeout) if rule.timeout else rejoin_ms
    match = Match(
        inspector,
        name,
        rule.verdict,
        rule.summary,
        tuple(rule.redact),
        rule.approvals,
        timeout_ms,
        pattern=rule.tool,
        limited=rule.limit is not None,
        approvers=tuple(rule.approvers or ()),
        rejoin_ms=rejoin_ms,
    )
    audiences = rule.audiences() if rule.tiers or rule.sources else None
    return CompiledRule(Glob(rule.tool), audiences, box, when, match)
