"""Vertex streams a call's arguments as values, each with a JSON path."""

import re
from typing import Any

from holdgate.proxy.wire import values
from holdgate.proxy.wire.gemini.keys import by_plain_keys
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import MAX_NESTING

_Path = tuple[str | int, ...]

# Only what every client reads alike: `.name`, `[0]` and `['name']`, with no escape.
_STEP = re.compile(r"""\.([^.\[\]'"\\]+)|\[(0|[1-9][0-9]{0,8})\]|\['([^'\[\]\\]+)'\]|\["([^"\[\]\\]+)"\]""")
_KINDS = ("stringvalue", "numbervalue", "boolvalue", "nullvalue")


class PartialArgs:
    def __init__(self) -> None:
        self._pieces: dict[_Path, list[tuple[Any, bool]]] = {}
        """Each value, and whether it says that more follows."""
        self._paths: dict[str, _Path] = {}

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, given: Object) -> None:
        piece = by_plain_keys(given)
        stated = [piece[kind] for kind in _KINDS[:3] if kind in piece]
        if len(stated) + (_KINDS[3] in piece) > 1:
            raise Unreadable("a piece of a call's arguments has two values")
        if stated or "nullValue" in given or "null_value" in given:
            path = self._path(values.string(piece, "jsonpath"))
            self._pieces.setdefault(path, []).append(
                (stated[0] if stated else None, bool(piece.get("willcontinue")))
            )

    def assembled(self) -> list[Object]:
        """Where a finished text gets more, some clients add to it and others start anew."""
        restarts = any(not more for pieces in self._pieces.values() for _, more in pieces[:-1])
        return [self._assemble(always_adds) for always_adds in ((True, False) if restarts else (True,))]

    def _assemble(self, always_adds: bool) -> Object:
        arguments: Object = {}
        for path, pieces in self._pieces.items():
            run: list[Any] = []
            continues = False
            for value, more in pieces:
                adds = (
                    run and isinstance(value, str) and isinstance(run[-1], str) and (always_adds or continues)
                )
                if not adds:
                    run.clear()
                run.append(value)
                continues = more
            _put(arguments, path, "".join(run) if len(run) > 1 else run[0])
        return arguments

    def _path(self, text: str) -> _Path:
        if text not in self._paths:
            steps = list(_STEP.finditer(text, 1))
            if not (
                text[:1] == "$"
                and 0 < len(steps) <= MAX_NESTING
                and sum(len(s[0]) for s in steps) + 1 == len(text)
            ):
                raise Unreadable(
                    "a piece of a call's arguments has a path that clients could read in several ways"
                )
            self._paths[text] = tuple(int(s[2]) if s[2] else s[1] or s[3] or s[4] for s in steps)
        return self._paths[text]


def _put(holder: Any, path: _Path, value: Any) -> None:
    for at, step in enumerate(path, 1):
        last = at == len(path)
        new = value if last else [] if type(path[at]) is int else {}
        if type(step) is int and isinstance(holder, list) and step <= len(holder):
            taken = step < len(holder)
            if not taken:
                holder.append(new)
        elif type(step) is str and isinstance(holder, dict):
            taken = step in holder
            holder.setdefault(step, new)
        else:
            raise Unreadable("the pieces of a call's arguments leave a gap, or do not fit together")
        if last and taken:
            raise Unreadable("the pieces of a call's arguments leave a gap, or do not fit together")
        holder = holder[step]
