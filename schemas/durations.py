"""Durations and sizes as people type them."""

import re
from fractions import Fraction

DAY_MS = 86_400_000

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": DAY_MS, "w": 7 * DAY_MS}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,9})?)"
_PART = re.compile(rf"{_NUMBER} *(ms|[smhdw]) *")
_DURATION = re.compile(f"(?:{_PART.pattern})+")
_SIZE = re.compile(rf"{_NUMBER} *([a-z]*)")
_LONGEST_MS = 36_500 * DAY_MS


def parse_duration(text: str) -> int:
    """Milliseconds in `500ms`, `2s` or `1h30m`. A bare number is refused, since its unit would be a guess."""
    plain = text.strip().lower()
    if not _DURATION.fullmatch(plain):
        raise ValueError(
            f"{text[:40]!r} is not a duration: write a number and a unit, such as 500ms, 2s, 5m, 1h30m or 90d"
        )
    total = sum(Fraction(number) * _MILLISECONDS[unit] for number, unit in _PART.findall(plain))
    if total.denominator != 1:
        raise ValueError(f"{text[:40]!r} is not a whole number of milliseconds")
    if total > _LONGEST_MS:
        raise ValueError(f"{text[:40]!r} is longer than 100 years")
    return int(total)


def parse_size(text: str) -> int:
    """Bytes in `32MiB`, `1KB` or `4096`. KB is 1,000 and KiB is 1,024."""
    found = _SIZE.fullmatch(text.strip().lower())
    if not found or found[2] not in _BYTES:
        raise ValueError(
            f"{text[:40]!r} is not a size: write plain bytes, or a number with KB, MB, GB, KiB, MiB or GiB"
        )
    total = Fraction(found[1]) * _BYTES[found[2]]
    if total.denominator != 1:
        raise ValueError(f"{text[:40]!r} is not a whole number of bytes")
    return int(total)
