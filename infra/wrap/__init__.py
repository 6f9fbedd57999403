"""`holdgate mcp wrap`: the gate between a client and a local MCP server."""
