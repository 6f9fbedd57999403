"""Masking an argument."""

from typing import Any

MASK = "[REDACTED]"


def mask(value: Any, path: str) -> None:
    """A path goes through every element of a list, or the one that it numbers. Keys may contain dots."""
    if not isinstance(value, dict | list):
        return
    members: list[tuple[Any, Any]] = list(value.items() if isinstance(value, dict) else enumerate(value))
    for key, member in members:
        if path == str(key):
            value[key] = MASK
            continue
        if path.startswith(f"{key}."):
            mask(member, path.removeprefix(f"{key}."))
        if isinstance(value, list):
            mask(member, path)
