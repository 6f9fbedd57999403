"""Adding up what several responses cost."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from jiter import LosslessFloat

from holdgate.proxy.wire.values import Object


def total(earlier: Object, later: Object) -> Object:
    """Numbers are added at any depth, and lists are joined. Of anything else, the later one stands."""
    return earlier | {key: _sum(earlier.get(key), value) for key, value in later.items()}


def _sum(earlier: Any, later: Any) -> Any:
    if later is None:
        return earlier
    if isinstance(earlier, dict) and isinstance(later, dict):
        return total(earlier, later)
    if type(earlier) is type(later) and type(later) in (int, list):
        return earlier + later
    if {type(earlier), type(later)} <= {int, LosslessFloat}:  # some providers state a price
        with suppress(ArithmeticError):
            return LosslessFloat(str(Decimal(str(earlier)) + Decimal(str(later))).encode())
    return later
