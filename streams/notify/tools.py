"""What a destination is told when an MCP server's tools are withheld or accepted. It is never told a description."""

from typing import Any

from holdgate.schemas.events import ToolsAccepted, ToolsSeen
from holdgate.schemas.mcp import INSTRUCTIONS
from holdgate.schemas.moments import instant

ToolNews = ToolsSeen | ToolsAccepted

_MOST_NAMES = 200


def names_in(event: ToolNews) -> list[str]:
    """Empty where there is nothing to tell."""
    return event.announced if isinstance(event, ToolsSeen) else event.names


def tools_payload(event: ToolNews, link: str | None) -> dict[str, Any]:
    names = names_in(event)
    data = {
        "id": event.id,
        "org": event.org,
        "server": event.server.name,
        "tools": [name for name in names if name != INSTRUCTIONS][:_MOST_NAMES],
        "instructions": INSTRUCTIONS in names,
        "url": link,
    }
    if isinstance(event, ToolsAccepted):
        return {
            "type": "mcp.tools_accepted",
            "timestamp": instant(event.at),
            "data": data | {"accepted_by": event.by},
        }
    return {"type": "mcp.tools_changed", "timestamp": instant(event.at), "data": data}
