"""Delivers agents' events to their webhooks, and keeps those requests out of the server's own network."""
