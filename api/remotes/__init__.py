"""The services that agents reach through Holdgate."""
