"""Hooks for coding agents, and their installer."""
