"""Argument text to every object that a tool could take it for."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import product
from math import prod
from typing import Any

import jiter

from holdgate.engine.budget import Budget, OverBudgetError, json_cost
from holdgate.schemas.calls import MAX_NESTING, Reading, is_blank
from holdgate.schemas.policy import exact_number

MAX_VARIANTS = 64
_FEWEST_VARIANTS = 2
_VARIANT_CHARACTERS = 64 << 10
"""Bounds all the variants of one text together, so that a long text gets fewer."""
_VARIANTS_COST = 5
"""Times that of reading the text once."""
_INT_CHARACTERS = 24
_QUICK_CHARACTERS = 256
_LONG_NUMBER = re.compile(r"[0-9]{16}")

Arguments = dict[str, Any] | None
"""Numbers are `int` or `Decimal`. None means unreadable."""


def read_number(text: str) -> int | Decimal | None:
    """Like `exact_number`, but a short integer is an `int`."""
    if len(text) <= _INT_CHARACTERS and text.isascii() and text.removeprefix("-").isdigit():
        return int(text)
    return exact_number(text)


class _RepeatedKey(Exception):
    pass


class _Choices(dict[str, list[Any]]):
    """An object, with every value that each key was given."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        for key, value in pairs:
            self.setdefault(key, []).append(value)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise _RepeatedKey
    return fields


_decode, _decode_choices = (
    json.JSONDecoder(
        object_pairs_hook=hook, parse_float=read_number, parse_int=read_number, parse_constant=Decimal
    ).decode
    for hook in (_unique, _Choices)
)


def _decode_unique(text: str) -> Any:
    """jiter is several times quicker, and reads ordinary text alike."""
    if len(text) <= _QUICK_CHARACTERS and not _LONG_NUMBER.search(text):
        try:
            return jiter.from_json(
                text.encode(),
                allow_inf_nan=False,
                catch_duplicate_keys=True,
                float_mode="decimal",
                cache_mode="keys",
            )
        except (ValueError, ArithmeticError):
            pass
    return _decode(text)


def parse_arguments(reading: Reading, budget: Budget | None = None) -> list[Arguments]:
    """One object, or one for each way to choose among repeated keys. Never empty.

    `[None]` stands for text that is no JSON object, nests too deep or repeats keys in too many ways.
    Raises OverBudgetError if it is given a budget that cannot pay.
    """
    text = reading.arguments
    if is_blank(text):
        return [{}]
    if budget and not budget.afford(json_cost(text)):
        raise OverBudgetError
    try:
        try:
            variants = [_decode_unique(text)]
        except _RepeatedKey:
            if budget and not budget.afford(_VARIANTS_COST * json_cost(text)):
                raise OverBudgetError from None
            limit = min(MAX_VARIANTS, max(_FEWEST_VARIANTS, _VARIANT_CHARACTERS // len(text)))
            variants = _variants(_decode_choices(text), limit)
    except (ValueError, RecursionError):
        return [None]
    if not isinstance(variants[0], dict):
        return [None]
    if (
        len(text) > MAX_NESTING
        and text.count("{") + text.count("[") > MAX_NESTING
        and nests_deeper(variants, MAX_NESTING)
    ):
        return [None]
    return variants


def _variants(value: object, limit: int) -> list[Any]:
    if isinstance(value, _Choices):
        options = [
            [variant for given in values for variant in _variants(given, limit)] for values in value.values()
        ]
        return [dict(zip(value, chosen, strict=True)) for chosen in _combinations(options, limit)]
    if isinstance(value, list):
        return [list(chosen) for chosen in _combinations([_variants(item, limit) for item in value], limit)]
    return [value]


def _combinations(options: list[list[Any]], limit: int) -> Iterator[tuple[Any, ...]]:
    counts = [len(option) for option in options if len(option) > 1]
    if prod(counts[:MAX_VARIANTS]) > limit:
        raise ValueError("too many repeated keys")
    return product(*options)


def nests_deeper(values: list[Any], limit: int) -> bool:
    level = [value for value in values if isinstance(value, dict | list)]
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def values_at(value: object, path: str) -> list[object]:
    """Everything that a dotted path could name: `a.b` is also a literal key, and `a.0` a list's first item.

    Empty means absent. A path that runs into something it cannot enter yields None, as null does. So does
    a key in another letter case, which some parsers take for the one that is named.
    """
    if isinstance(value, dict):
        found = [value[path]] if path in value else []
        if "." not in path:  # the usual case, and the same as below
            folded = path.casefold()
            for key in value:
                if key.casefold() == folded and key != path:
                    return [None]
            return found
        dotted = f"{path}."
        folded = dotted.casefold()
        for key in value:
            if folded.startswith(f"{key.casefold()}.") and not dotted.startswith(f"{key}."):
                return [None]
        dot = path.find(".")
        while dot >= 0:
            if path[:dot] in value:
                found += values_at(value[path[:dot]], path[dot + 1 :])
            dot = path.find(".", dot + 1)
        return found
    step, more, rest = path.partition(".")
    if isinstance(value, list) and step.isascii() and step.isdigit():
        if int(step) >= len(value):
            return []
        return values_at(value[int(step)], rest) if more else [value[int(step)]]
    return [None]
