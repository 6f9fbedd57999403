"""MCP: reading its messages, and what the decider keeps about its calls and tools."""
