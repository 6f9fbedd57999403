"""Asks a judge model for its opinion of a call."""
