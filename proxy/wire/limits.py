"""What the wire layer refuses, and how it says so."""

from typing import NamedTuple

from holdgate.schemas.calls import MAX_NESTING

MAX_READINGS = 128


class Unreadable(Exception):
    """The response cannot be inspected, so it must not be forwarded. The message never quotes it."""


class WireLimits(NamedTuple):
    max_calls: int = 1024
    max_arguments_bytes: int = 8 * 1024 * 1024
    """For one response, over all readings of all its calls."""
    max_nesting: int = MAX_NESTING


DEFAULT_LIMITS = WireLimits()
