"""Proving that an event of a stream holds no part of a call. Anything that a format does not list might."""

from enum import IntEnum

from holdgate.proxy.wire import values


class Passage(IntEnum):
    STOPS = 0
    """It might be part of a call, or it ends the response. Nothing from here on goes before the verdict."""
    FLOWS = 1
    WAITS = 2
    """It is harmless, and goes out with the next event that flows."""
    FOLLOWS = 3
    """A heartbeat, which goes out at once unless an earlier event waits."""


STOPS, FLOWS, WAITS, FOLLOWS = Passage


def keys_of(names: str) -> frozenset[str]:
    return frozenset(names.split())


def has_only(holder: object, known: frozenset[str]) -> bool:
    """Providers add fields. An unknown one passes if it is empty, or a scalar that no reader looks for."""
    if not isinstance(holder, dict):
        return False
    return holder.keys() <= known or all(
        not value or not (isinstance(value, dict | list) or key.casefold() in _NEVER_EXTRA)
        for key, value in holder.items()
        if key not in known
    )


_NEVER_EXTRA = values.CALL_KEYS | {"error", "finish_reason", "incomplete", "replayed"}


def is_one_of(holder: object, kinds: dict[str, frozenset[str]]) -> bool:
    kind = holder.get("type") if isinstance(holder, dict) else None
    return isinstance(kind, str) and kind in kinds and has_only(holder, kinds[kind])
