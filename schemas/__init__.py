"""The shapes that cross a process boundary or are stored."""
