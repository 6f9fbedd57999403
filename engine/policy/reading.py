"""A policy file, as a person wrote it, to a document or an error that names the place."""

from difflib import SequenceMatcher
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from holdgate.engine.policy.arguments import read_number
from holdgate.engine.policy.errors import Path, PolicyError
from holdgate.engine.policy.syntax import Entries, Node, parse_tree
from holdgate.schemas.policy import (
    After,
    EarlierCall,
    Inspector,
    Limit,
    PolicyDocument,
    PolicyTest,
    RepeatError,
    Rule,
)

MAX_POLICY_BYTES = 1 << 20

_PARTS: dict[str, type[BaseModel]] = {
    "inspectors": Inspector,
    "rules": Rule,
    "tests": PolicyTest,
    "history": EarlierCall,
}
_SINGLE_PARTS: dict[str, type[BaseModel]] = {"limit": Limit, "after": After}
_CALL_SPELLINGS = dict.fromkeys(("args", "input"), "arguments")
_TEST_SPELLINGS = {
    **_CALL_SPELLINGS,
    **dict.fromkeys(("expect", "expected", "expects", "expect_verdict", "expected_verdict"), "verdict"),
}
_TEXT_KEYS = {"name", "id", "tool", "type", "when", "summary", "timeout", "agent", "group", "org", "owner"}
_TEXT_KEYS |= {"sum", "window", "ago", "session", "user"}
_TEXT_KEYS |= {
    "approvals",
    "times",
}  # pydantic would write out the Decimal 1e999999999 to see if it is a whole number
_LIST_KEYS = {"per", "tiers", "sources", "redact"}
# Anything else left blank is likely a slip, and dropping it could widen a rule.
_MAY_BE_BLANK = {"rules", "tests", "summary", "arguments", "config", "history"}
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_MAX_PROBLEMS = 5


def read_policy(data: bytes, max_bytes: int = MAX_POLICY_BYTES) -> PolicyDocument:
    """Reads JSON or YAML. `check_policy` finds what only compiling can: bad CEL and unknown plug-ins."""
    return read_with_lines(data, max_bytes)[0]


def read_with_lines(data: bytes, max_bytes: int) -> tuple[PolicyDocument, dict[Path, int]]:
    if len(data) > max_bytes:
        raise PolicyError(f"the policy is {len(data)} bytes, over the limit of {max_bytes}")
    lines: dict[Path, int] = {}
    fields = _part(parse_tree(data, max_bytes), PolicyDocument, (), lines)
    return validate(fields, lines), lines


def validate(fields: object, lines: dict[Path, int]) -> PolicyDocument:
    try:
        return PolicyDocument.model_validate(fields)
    except ValidationError as error:
        problems = []
        for problem in error.errors()[:_MAX_PROBLEMS]:
            cause = problem.get("ctx", {}).get("error")
            path = known = (*problem["loc"], *(cause.path if isinstance(cause, RepeatError) else ()))
            while known and known not in lines:
                known = known[:-1]
            message = "is required" if problem["type"] == "missing" else problem["msg"]
            problems.append(f"{_place(path, lines.get(known))}: {message.removeprefix('Value error, ')}")
        raise PolicyError("; ".join(problems)) from None


def _place(path: Path, line: int | None) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{repr(step[:60])[1:-1]}" for step in path)
    where = "".join(steps).removeprefix(".") or "the policy"
    return f"line {line}, {where}" if line else where


def _entries(node: Node, path: Path) -> list[tuple[str, int, Node]]:
    if not isinstance(node.value, Entries):
        raise PolicyError(f"{_place(path, node.line)}: must be an object of keys and values")
    entries = []
    for key, value in node.value.pairs:
        if not isinstance(key.value, str):
            raise PolicyError(f"{_place(path, key.line)}: a key must be text")
        entries.append((key.value, key.line, value))
    return entries


def _note_key(seen: dict[str, int], key: str, line: int, path: Path) -> None:
    if key in seen:
        raise PolicyError(f"{_place(path, line)}: repeated key {key[:60]!r}, first given on line {seen[key]}")
    seen[key] = line


def _likeness(written: str, name: str) -> float:
    """Shared letters count as well as shared runs, so that two swapped letters still find their name."""
    matcher = SequenceMatcher(None, written, name)
    return matcher.ratio() + matcher.quick_ratio()


def _part(node: Node, model: type[BaseModel], path: Path, lines: dict[Path, int]) -> dict[str, Any]:
    """One of the document's own objects, whose keys are read in any letter case."""
    names = {key: key for key in (field.alias or name for name, field in model.model_fields.items())}
    if model is PolicyTest:
        names |= _TEST_SPELLINGS
    elif model is EarlierCall:
        names |= _CALL_SPELLINGS
    lines[path] = node.line
    fields = {}
    seen: dict[str, int] = {}
    for written, line, child in _entries(node, path):
        spelling = written.strip().lower()
        if spelling not in names:
            nearest = names[max(names, key=partial(_likeness, spelling[:60]))]
            raise PolicyError(
                f"{_place(path, line)}: unknown key {written[:60]!r}; the nearest valid name is {nearest!r}"
            )
        key = names[spelling]
        _note_key(seen, key, line, path)
        lines[*path, key] = line
        if child.plain and child.value == "" and key not in _MAY_BE_BLANK:
            raise PolicyError(f"{_place((*path, key), line)}: has no value")
        if (value := _field(key, child, (*path, key), lines)) is not None:
            fields[key] = value
    return fields


def _field(key: str, node: Node, path: Path, lines: dict[Path, int]) -> object:
    if key in _PARTS and isinstance(node.value, list):
        return [_part(item, _PARTS[key], (*path, index), lines) for index, item in enumerate(node.value)]
    if key in _SINGLE_PARTS:
        return _part(node, _SINGLE_PARTS[key], path, lines)
    value = _data(node, path, lines)
    if value is None or not isinstance(node.value, str):
        return value
    if key in _LIST_KEYS:
        return [node.value]
    if key == "version":
        return read_number(node.value) or node.value
    return node.value if key in _TEXT_KEYS else value


def _data(node: Node, path: Path, lines: dict[Path, int]) -> object:
    """The author's own data, whose keys keep their case. Numbers stay exact."""
    lines.setdefault(path, node.line)
    if isinstance(node.value, str):
        if not node.plain:
            return node.value
        number = read_number(node.value)
        return _WORDS.get(node.value.lower(), node.value) if number is None else number
    if isinstance(node.value, list):
        return [_data(item, (*path, index), lines) for index, item in enumerate(node.value)]
    fields = {}
    seen: dict[str, int] = {}
    for key, line, child in _entries(node, path):
        _note_key(seen, key.strip(), line, path)
        fields[key] = _data(child, (*path, key), lines)
    return fields
