"""What a shell command would do, worked out from its text alone."""
