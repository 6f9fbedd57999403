"""Changing one rule of a document, without hiding what comes after it."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from holdgate.engine.policy.names import Glob
from holdgate.engine.policy.thresholds import comparisons
from holdgate.engine.tools import harness_tool_in
from holdgate.schemas.policy import ASKING, Inspector, PolicyDocument, Rule

_CONDITIONS = {"arg_gt", "arg_gte", "arg_lt", "arg_lte", "when", "tiers", "sources"}
_WILD = re.compile(r"[*?\[]")


def quoted(text: str) -> str:
    """A CEL literal, for printable text: JSON then escapes only quotes and backslashes, as CEL does."""
    return json.dumps(text, ensure_ascii=False)


def is_guard(rule: Rule) -> bool:
    """Whether it does more than allow, or ask any one person."""
    terms = rule.limit or rule.after or rule.approvals > 1 or rule.approvers
    return bool(terms) or rule.verdict in ("reject", "redact")


def _asks_about_arguments(rule: Rule) -> bool:
    return rule.verdict in ASKING and bool(rule.when or any(comparisons(rule)))


class Place(NamedTuple):
    """A rule that asks, or an inspector's default."""

    document: PolicyDocument
    inspector: Inspector
    position: int
    rule: Rule

    @classmethod
    def find(cls, document: PolicyDocument, inspector_name: str, rule_name: str) -> "Place | None":
        """None for what must be left alone."""
        for inspector in document.inspectors:
            if inspector.name == inspector_name and inspector.mode == "enforce" and not inspector.type:
                named = {rule.id or f"#{at + 1}": (at, rule) for at, rule in enumerate(inspector.rules)}
                if inspector.default:
                    named["default"] = len(inspector.rules), Rule(tool="*", verdict=inspector.default)
                if (found := named.get(rule_name)) and found[1].verdict in ASKING and not is_guard(found[1]):
                    return cls(document, inspector, *found)
        return None

    def conditions(self) -> dict[str, Any]:
        return self.rule.model_dump(include=_CONDITIONS, exclude_defaults=True)

    def is_only_for(self, tool: str) -> bool:
        return self.rule.tool.casefold() == tool.casefold()

    def later_guards(self) -> list[Rule]:
        """A reject of everything is a default by another name: it was never meant for what this rule takes."""
        later = self.inspector.rules[self.position + 1 :]
        if self.inspector.default == "redact":
            later = [*later, Rule(tool="*", verdict="redact")]
        bare_reject = {"tool": "*", "verdict": "reject"}
        return [
            rule
            for rule in later
            if (is_guard(rule) or _asks_about_arguments(rule))
            and rule.model_dump(exclude={"id", "summary"}, exclude_defaults=True) != bare_reject
        ]

    def hides_a_guard(self, tool: str, names: Iterable[str], is_harness_tool: bool) -> bool:
        """Whether an allow here might. One for any other tool than a harness's must then name it exactly."""
        below = f"{tool.casefold()}."
        for rule in self.later_guards():
            if any(map(Glob(rule.tool).covers_bare, names)):
                return True
            if is_harness_tool:
                start, *wild = _WILD.split(rule.tool.casefold(), maxsplit=1)
                if start.startswith(below) or (wild and below.startswith(start)):
                    return True
                if "." not in rule.tool and harness_tool_in(rule.tool) == tool.partition(".")[0]:
                    return True
        return False

    def with_threshold(self, field: str, path: str, number: Decimal) -> PolicyDocument:
        return self._with(self.rule.model_copy(update={field: {path: number}}), replaces=True)

    def with_exception(self, fields: dict[str, Any], clauses: list[str]) -> PolicyDocument:
        """Puts a rule just ahead, with this one's conditions and more. If it adds none, it takes this one's place."""
        conditions = self.conditions()
        if self.is_only_for(fields["tool"]) and not clauses and "arg_lte" not in fields:
            return self._with(Rule(id=self.rule.id, **conditions | fields), replaces=True)
        if clauses:
            own = [f"({self.rule.when}\n)"] if self.rule.when else []
            conditions["when"] = " && ".join([*clauses, *own])
        return self._with(Rule(**conditions | fields), replaces=False)

    def _with(self, rule: Rule, replaces: bool) -> PolicyDocument:
        rules = list(self.inspector.rules)
        rules[self.position : self.position + replaces] = [rule]
        changed = self.inspector.model_copy(update={"rules": rules})
        inspectors = [changed if each is self.inspector else each for each in self.document.inspectors]
        return self.document.model_copy(update={"inspectors": inspectors})
