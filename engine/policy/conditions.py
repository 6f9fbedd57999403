"""CEL conditions over `args`, `tool`, `agent`, `upstream` and `model`."""

import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings

from holdgate.engine.budget import MICROSECOND, MILLISECOND, RESPONSE_BUDGET, Budget, OverBudgetError
from holdgate.engine.policy.argument_paths import absent_arguments
from holdgate.engine.policy.arguments import Arguments
from holdgate.engine.policy.errors import PolicyError
from holdgate.engine.policy.estimation.estimate import estimate
from holdgate.engine.policy.estimation.sizes import SCALAR, Measured, Size, anything
from holdgate.engine.policy.estimation.tree import Node, tree_of
from holdgate.schemas.verdicts import Agent

_UNREADABLE = object()
"""No CEL value: an expression fails if it uses a variable that holds this anywhere."""

_ENTERING = 10 * MICROSECOND
_CONVERTING_A_VALUE, _CONVERTING_A_CHARACTER = 700, 8
_SLIGHT = 2 * MILLISECOND
_PLENTY = RESPONSE_BUDGET * 9 // 10
"""While this much is left, a condition that is slight for any arguments of their length is not looked into."""

_OF_REQUEST = ("upstream", "model")
"""Fields of the agent that are variables too."""

_UNSAFE_TEXT = re.compile("[\0\ud800-\udfff]")
_ARGS_USE = re.compile(r"\bargs\b(?:\.([A-Za-z_]\w*+)(?=\s*+(?![(/])))?")
_PROBLEM = re.compile(r"ERROR: <input>:(-?\d+:-?\d+): (.*)")
_MIXED_COMPARISON = re.compile(r"'_(?:[<>]=?|[=!]=)_' applied to '\((?:u?int|double), (?:u?int|double)\)'")
_ARITHMETIC: dict[str, Callable[[Any, Any], float]] = {
    "_+_": operator.add,
    "_-_": operator.sub,
    "_*_": operator.mul,
    "_/_": operator.truediv,
}


@cache
def _environment(of_request: tuple[str, ...] = _OF_REQUEST) -> cel.Env:
    # JSON has one kind of number, so an author cannot know whether an argument will be an int or a double.
    mixed = [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"mixed_{apply.__name__}_{side}", cel.Type.DOUBLE, operands, impl=apply)
                for side, operands in enumerate(
                    ([cel.Type.INT, cel.Type.DOUBLE], [cel.Type.DOUBLE, cel.Type.INT])
                )
            ],
        )
        for name, apply in _ARITHMETIC.items()
    ]
    return cel.NewEnv(
        variables={
            "args": cel.Type.Map(cel.Type.STRING, cel.Type.DYN),
            "tool": cel.Type.STRING,
            "agent": cel.Type.Map(cel.Type.STRING, cel.Type.STRING),
            **dict.fromkeys(of_request, cel.Type.STRING),
        },
        extensions=[ext_strings.ExtStrings(), ext_math.ExtMath(), cel.CelExtension("mixed", mixed)],
    )


def needs_generation_2(source: str) -> bool:
    """Whether it reads `upstream` or `model`, which the first release neither records nor knows."""
    try:
        _environment(()).compile(source)
    except RuntimeError as error:
        return any(f"undeclared reference to '{name}" in str(error) for name in _OF_REQUEST)
    return False


def _for_cel(value: object) -> object:
    """What CEL would misread is withheld: it cuts text at a NUL, and its doubles round."""
    if isinstance(value, str):
        return value if value.isprintable() or not _UNSAFE_TEXT.search(value) else _UNREADABLE
    if isinstance(value, dict):
        if _UNSAFE_TEXT.search("".join(value)):
            return _UNREADABLE
        return {key: _for_cel(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_for_cel(item) for item in value]
    if isinstance(value, Decimal):
        double = float(value)
        return double if value.is_finite() and Decimal(repr(double)) == value else _UNREADABLE
    return value


class Facts(NamedTuple):
    """One variant of a call's arguments, with who called what."""

    arguments: Arguments
    tool: str
    agent: Agent


class Variant:
    """Facts, with the budget that conditions on them draw on. Each argument is measured at most once."""

    __slots__ = ("_sizes", "budget", "characters", "facts")

    def __init__(self, facts: Facts, budget: Budget, characters: int | None = None) -> None:
        self.facts = facts
        self.budget = budget
        self.characters = characters
        """Of the arguments' text, where there is one."""
        self._sizes: dict[str, Size] = {}

    def size(self, key: str) -> Size:
        """Of one argument, or of them all for an empty key."""
        if key not in self._sizes:
            arguments = self.facts.arguments or {}
            self._sizes[key] = Measured([arguments.get(key) if key else arguments], self.budget)
        return self._sizes[key]


class _NamedArguments(Size):
    """`args` in a condition that only selects from it."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self._variant = variant

    def field(self, name: str) -> Size:
        return self._variant.size(name)


class Condition:
    def __init__(self, source: str) -> None:
        """Raises PolicyError unless the source is CEL that can give a boolean."""
        if _UNSAFE_TEXT.search(source):
            raise PolicyError("the condition holds a NUL or half of a surrogate pair")
        # A condition that only says `args.NAME` is given only those arguments, so that the others can neither
        # slow it nor make it unreadable. Any other use of `args` shows up here as an empty name.
        self._keys = set(_ARGS_USE.findall(source))
        self.source = source
        self._bounds: dict[int, int] = {}
        self._of_request = [name for name in _OF_REQUEST if name in source]
        self._uses_agent, self.uses_tool = "agent" in source or bool(self._of_request), "tool" in source
        try:
            self._expression = _environment().compile(source)
        except RuntimeError as error:
            problems = _PROBLEM.findall(str(error)) or [("1:1", str(error))]
            for place, problem in problems:
                if not _MIXED_COMPARISON.search(problem):
                    row, _, column = place.partition(":")
                    at = f"its character {column}" if row == "1" else f"character {column} of its row {row}"
                    raise PolicyError(f"the condition is not valid CEL at {at}: {problem[:200]}") from None
            # The checker refuses to compare an int with a double, which the evaluator does correctly.
            self._expression = _environment().compile(source, disable_check=True)
        else:
            if self._expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
                raise PolicyError("the condition must give true or false")

    def evaluate(self, facts: Facts) -> bool | None:
        """On a budget of its own. None means unreadable."""
        return self.run(facts) if self.pay(Variant(facts, Budget())) else None

    def absent_from(self, examples: Sequence[object]) -> dict[str, str]:
        """The paths that it reads and none of these arguments have, each with the likeliest one meant."""
        return dict(absent_arguments(self._tree, examples))

    def pay(self, variant: Variant) -> bool:
        """Takes from the budget the most that running could cost, if that fits."""
        if self.pay_if_slight(variant):
            return True
        try:
            return variant.budget.afford(self._measured_cost(variant))
        except OverBudgetError:
            return False

    def pay_if_slight(self, variant: Variant) -> bool:
        """Goes by the length of the arguments alone, which is far quicker than measuring them."""
        if variant.characters is None or variant.budget.left < _PLENTY:
            return False
        _, tool, agent = variant.facts
        characters = variant.characters + len(tool)
        if self._uses_agent:
            characters += sum(map(len, vars(agent).values()))
        bits = (characters | 63).bit_length()
        bound = self._bounds.get(bits) or self._bounds.setdefault(bits, self._bound(1 << bits))
        return bound <= _SLIGHT and variant.budget.afford(bound)

    def run(self, facts: Facts) -> bool | None:
        """Once paid for. None means unreadable. CEL's own error is dropped, because it can quote an argument."""
        try:
            result = self._expression.eval(data=self._variables(facts)).value()
        except Exception:
            return None
        return result if isinstance(result, bool) else None

    @cached_property
    def _tree(self) -> Node:
        return tree_of(self._expression.serialize())

    def _bound(self, characters: int) -> int:
        size = anything(characters // 2, characters)
        try:
            return self._cost(dict.fromkeys(("args", "tool", "agent", *_OF_REQUEST), size), [size], Budget())
        except OverBudgetError:
            return RESPONSE_BUDGET

    def _measured_cost(self, variant: Variant) -> int:
        _, tool, agent = variant.facts
        whole, budget = "" in self._keys, variant.budget
        given = [variant.size(key) for key in ([""] if whole else sorted(self._keys))]
        variables = {
            "args": given[0] if whole else _NamedArguments(variant),
            "tool": Measured([tool], budget) if self.uses_tool else SCALAR,
            "agent": Measured([vars(agent)], budget) if self._uses_agent else SCALAR,
            **{name: Measured([getattr(agent, name)], budget) for name in self._of_request},
        }
        return self._cost(variables, [*given, variables["tool"], variables["agent"]], budget)

    def _cost(self, variables: dict[str, Size], given: list[Size], budget: Budget) -> int:
        converting = sum(
            _CONVERTING_A_VALUE * size.values + _CONVERTING_A_CHARACTER * size.characters for size in given
        )
        return _ENTERING + converting + estimate(self._tree, variables, budget)

    def _variables(self, facts: Facts) -> dict[str, object]:
        arguments, tool, agent = facts
        if arguments is None:
            args = _UNREADABLE
        elif "" in self._keys:
            args = _for_cel(arguments)
        else:
            args = {key: _for_cel(arguments[key]) for key in self._keys if key in arguments}
        variables = {"args": args}
        if self.uses_tool:
            variables["tool"] = _for_cel(tool)
        if self._uses_agent:
            variables["agent"] = _for_cel(vars(agent))
            variables |= {name: _for_cel(getattr(agent, name)) for name in self._of_request}
        return variables
