"""Remote MCP servers, at /mcp/NAME."""
