"""Every decision, as pure functions: no I/O, clock or randomness."""
