"""A real Apache Kafka broker on loopback, for development and tests. It is not for production."""
