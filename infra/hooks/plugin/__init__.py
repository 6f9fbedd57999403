"""What `hook install` copies to a machine. The folder is also a Claude Code plug-in."""
