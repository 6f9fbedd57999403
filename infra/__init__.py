"""How Holdgate is run: the command line, the wiring of roles and the local broker."""
