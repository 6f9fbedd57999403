"""The data path between an agent and its model provider."""
