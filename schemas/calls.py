"""A tool call as found in a model's response."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

Executor = Literal["client", "provider"]
WireFormat = Literal[
    "anthropic", "chat", "responses", "gemini", "interactions", "converse", "invoke", "items", "file"
]

Links = Mapping[str, Sequence[str]]
"""Where symbolic links lead, as a hook saw them: the real places behind each path that a call names."""

NO_LINKS: Links = MappingProxyType({})
MAX_NESTING = 128


def is_blank(arguments: str) -> bool:
    """Clients run a call whose arguments are empty, or only white space, with no arguments."""
    return not arguments or arguments.isspace()


def as_json(arguments: str) -> str:
    return "{}" if is_blank(arguments) else arguments


class Reading(NamedTuple):
    """One way that a client could read a call. Both strings encode as UTF-8: no lone surrogates."""

    name: str
    arguments: str
    """Raw text, so that exact numbers and repeated keys survive. Blank means no arguments."""
    freeform: bool = False
    """The tool takes free text, so `arguments` need not be JSON."""


class Call(NamedTuple):
    readings: tuple[Reading, ...]
    """Distinct and never empty. The first is the most plausible one, and is the one that people see first."""
    executed_by: Executor = "client"
    namespace: str = ""
    """The MCP server, toolset or namespace that qualifies the name, if any."""
