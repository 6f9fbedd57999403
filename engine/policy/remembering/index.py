"""A policy's rules that remember, by the tools that they concern."""

from collections.abc import Sequence
from typing import NamedTuple

from holdgate.engine.history.ledgers import ONE_ENTRY
from holdgate.engine.policy.candidates import CompiledRule, could_match
from holdgate.engine.policy.conditions import Variant
from holdgate.engine.policy.remembering.clauses import LimitClause, Trigger
from holdgate.engine.policy.subjects import Subject

_CACHED_NAMES = 4096
_CACHED_NAME_LENGTH = 256


class RememberingRule:
    """Compared by identity."""

    __slots__ = ("after", "compiled", "is_conditional", "limit")

    def __init__(self, compiled: CompiledRule, limit: LimitClause | None, after: Trigger | None) -> None:
        self.compiled = compiled
        self.limit = limit
        self.after = after
        self.is_conditional = bool(compiled.box or compiled.when)

    def names(self, subject: Subject) -> bool:
        rule, audience = self.compiled, subject.agent.audience
        if subject.is_wrapper and rule.takes_any_tool():
            return False
        return any(
            not rule.mismatch(subject.names, audience, bare) for bare in ("", *(p.type for p in subject.bare))
        )

    def could_match(self, variant: Variant) -> bool:
        return not self.is_conditional or could_match(self.compiled, variant)

    def why_not(self) -> str:
        """For an explanation, where it does not hold."""
        whys = ["no such call came before it"] * bool(self.after) + ["its limit does not hold"] * bool(
            self.limit
        )
        return ", or ".join(whys)


class Limited(NamedTuple):
    rule: RememberingRule
    limit: LimitClause
    enforced: bool


class Share(NamedTuple):
    """The rules for a tool that draw on one budget: the enforced ones, or those in shadow."""

    enforced: bool
    rules: list[RememberingRule]
    limits: list[Limited]
    is_plain: bool
    """Each is a limit that every call of the tool counts towards."""

    @classmethod
    def of(cls, rules: list[RememberingRule], enforced: bool) -> "Share":
        limits = [Limited(rule, rule.limit, enforced) for rule in rules if rule.limit]
        return cls(enforced, rules, limits, not any(rule.after or rule.is_conditional for rule in rules))


class Concerned(NamedTuple):
    shares: list[Share]
    triggers: list[tuple[Trigger, bool]]
    """Each with whether it is enforced."""


class RememberingRules:
    def __init__(self, rules: Sequence[tuple[RememberingRule, bool]]) -> None:
        """Each with whether it is enforced."""
        self.rules = rules
        self.triggers = [(rule.after, enforced) for rule, enforced in rules if rule.after]
        self.keeping: dict[str, tuple[int, int, bool]] = {}
        """By ledger: its longest window, its finest grain, and whether only rules in shadow read it."""
        for rule, enforced in rules:
            if limit := rule.limit:
                self._keep(limit.ledger, limit.window_ms, limit.grain_ms, enforced)
        for trigger, enforced in self.triggers:
            for ledger in trigger.ledgers:
                self._keep(ledger, trigger.window_ms, ONE_ENTRY, enforced)
        self._by_name: dict[tuple[object, ...], Concerned | None] = {}

    def _keep(self, ledger: str, window_ms: int, grain_ms: int, enforced: bool) -> None:
        longest, finest, shadow = self.keeping.get(ledger, (0, ONE_ENTRY, True))
        self.keeping[ledger] = max(longest, window_ms), min(finest, grain_ms), shadow and not enforced

    def concerning(self, subject: Subject) -> Concerned | None:
        key = (
            subject.names,
            subject.agent.audience,
            subject.part,
            subject.bare,
            subject.any_tool,
            subject.is_wrapper,
        )
        try:
            return self._by_name[key]
        except KeyError:
            rules = [each for each in self.rules if each[0].names(subject)]
            triggers = [each for each in self.triggers if each[0].may_name(subject)]
        shares = [
            Share.of([rule for rule, its in rules if its == enforced], enforced) for enforced in (True, False)
        ]
        concerned = (
            Concerned([share for share in shares if share.rules], triggers) if rules or triggers else None
        )
        if max(map(len, subject.names)) <= _CACHED_NAME_LENGTH:
            if len(self._by_name) >= _CACHED_NAMES:
                self._by_name.clear()
            self._by_name[key] = concerned
        return concerned
