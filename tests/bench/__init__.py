"""Benchmarks, run as `python -m tests.bench.NAME`. They load only loopback servers of their own."""
