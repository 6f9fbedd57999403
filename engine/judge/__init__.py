"""When the judge is asked, and when its answer clears a call."""
