"""What remote and local MCP servers share: asking about their calls, and screening their lists."""
