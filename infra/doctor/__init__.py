"""`holdgate doctor`: what would stop a server with these settings from working, and how to fix it."""
