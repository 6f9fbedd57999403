"""The real engine, decider and sender under seeded faults, in virtual time."""
