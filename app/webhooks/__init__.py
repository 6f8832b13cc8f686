"""Sending a request to an address that a stranger chose, without letting the stranger into our own network."""
