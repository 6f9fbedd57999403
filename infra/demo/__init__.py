"""`holdgate demo`: a real server between a scripted model and a small agent."""
