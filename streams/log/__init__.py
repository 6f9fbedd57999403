"""The log: one interface, on Kafka and on SQLite."""
