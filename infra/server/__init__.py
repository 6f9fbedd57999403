"""Running the roles: set-up, wiring, listening and stopping."""
