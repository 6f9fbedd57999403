"""MCP servers: adding remote ones, reviewing their tools, and answering `holdgate mcp wrap`."""
