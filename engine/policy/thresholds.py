"""Numeric conditions as sets, so that an unreadable argument can stand for every number at once.

The thresholds on one path cut the numbers into regions that no rule can tell apart: below the first, equal
to it, between it and the next, and so on. A set of regions is a bit mask, in which bit 0 means absent.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal

from holdgate.engine.policy.arguments import Arguments, values_at
from holdgate.schemas.policy import Rule, exact_number

_ABSENT = 1


def comparisons(rule: Rule) -> Iterator[tuple[str, str, Decimal]]:
    """Each numeric condition of the rule, as path, operator and threshold."""
    for operator, limits in (
        (">", rule.arg_gt),
        (">=", rule.arg_gte),
        ("<", rule.arg_lt),
        ("<=", rule.arg_lte),
    ):
        for path, threshold in (limits or {}).items():
            yield path, operator, threshold


class Scale:
    """The regions of one argument path, within one inspector."""

    def __init__(self, path: str, thresholds: Iterable[Decimal]) -> None:
        self.path = path
        self.unmet = f"{path} is absent or outside its limits"
        self._thresholds = sorted(set(thresholds))
        self._numbers = (4 << 2 * len(self._thresholds)) - 2

    def satisfying(self, operator: str, threshold: Decimal) -> int:
        equal = self._region(threshold)
        below = equal - 2
        above = self._numbers & ~(below | equal)
        return {">": above, ">=": above | equal, "<": below, "<=": below | equal}[operator]

    def possible(self, arguments: Arguments) -> int:
        """The regions that the argument could lie in: exactly one when it is readable."""
        regions = 0
        for value in values_at(arguments, self.path):
            number = exact_number(value.strip()) if isinstance(value, str) else value
            if type(number) is int or (isinstance(number, Decimal) and number.is_finite()):
                regions |= self._region(number)
            else:
                regions |= self._numbers | (_ABSENT if value is None else 0)
        return regions or _ABSENT

    def _region(self, number: int | Decimal) -> int:
        rank = bisect_left(self._thresholds, number)
        equal = rank < len(self._thresholds) and self._thresholds[rank] == number
        return 2 << (2 * rank + equal)
