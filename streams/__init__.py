"""Everything that touches the log."""
