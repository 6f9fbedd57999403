"""The HTTP API for operators, auditors and admins."""
