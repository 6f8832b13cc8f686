"""The operator's own agents, and a client of the public API for anyone's."""
