"""The harness for tests and benchmarks that drive real Holdgate processes from outside."""
