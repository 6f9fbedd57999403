"""What reading and writing agree on."""

from collections.abc import Iterable
from types import NoneType
from typing import Any, get_args

from holdgate.schemas.verdicts import Agent, Ruling

RECURRING = (Agent, Ruling)
MOST_REMEMBERED = 1024
LONGEST_REMEMBERED = 512


def optional_of(union: Any) -> Any:
    """The type beside None, which is the only union that a field may have. Null is its first branch."""
    (present,) = set(get_args(union)) - {NoneType}
    return present


def unrolled(signature: str, lines: Iterable[str], names: dict[str, Any]) -> Any:
    """A function with a shape's fields written out, since a loop over them costs twice as much.

    As with a dataclass's `__init__`, its text comes from field names alone.
    """
    exec("\n    ".join([f"def unrolled({signature}):", *lines]), names)
    return names["unrolled"]
