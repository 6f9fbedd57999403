"""The audit in ClickHouse: a projection of the log, which can be rebuilt from it at any time."""
