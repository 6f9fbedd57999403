"""Fuzz targets for our own parsers. Each has `seeds()`, a dictionary of `WORDS`, and `check(data)`."""

TARGETS = ("sse", "wire", "live", "followup", "clouds", "codings", "mcp", "policy", "classifier")
