"""Skill League: the server."""
