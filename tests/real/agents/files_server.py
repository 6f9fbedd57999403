"""A remote server on the official Python SDK, with some of the reference filesystem server's tools."""

import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("files")


@server.tool()
def write_file(path: str, content: str) -> str:
    """Writes a file."""
    Path(path).write_text(content)
    return f"Successfully wrote to {path}"


@server.tool()
def move_file(source: str, destination: str) -> str:
    """Moves a file."""
    return str(Path(source).rename(destination))


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
