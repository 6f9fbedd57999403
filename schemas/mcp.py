"""What the log keeps about MCP servers' calls and tools. Every digest of a call is keyed, and in hexadecimal."""

from typing import Literal

from holdgate.schemas.shapes import Shape
from holdgate.schemas.verdicts import Redaction

SOURCE = "mcp"
INSTRUCTIONS = ""
"""The name under which a server's instructions are pinned, as if they were a tool."""

Execution = Literal["ran", "failed", "unknown"]
Page = Literal["instructions", "first", "further", "unasked"]
"""An `unasked` one is not known to answer a request for it, and so never pins anything."""


class Server(Shape):
    name: str
    id: str = ""
    """Of a remote server, for as long as it stays added. A local one has none."""

    def __str__(self) -> str:
        return f"{self.name}/{self.id}" if self.id else self.name


class McpCall(Shape):
    server: Server
    tool: str
    digest: str
    """Equal for the same call by the same key."""
    tag: str
    """How a cancellation names this request."""
    ticket: str = ""
    """Set where it says that it answers the server's request for input."""


class Definition(Shape):
    """Of one tool."""

    name: str
    digest: str
    packed: bytes = b""
    """Its JSON, compressed. A command has it only once the decider has asked."""


class Ticket(Shape):
    """Lets the key that made a released call go on with it: with more input, once, or by asking after its task.

    One whose key is a request's tag says instead that the request was cancelled before it came.
    """

    key: str
    request_id: str
    """Empty once a task's end is in the audit."""
    at: int
    until: int
    control_position: int
    redactions: list[Redaction]
