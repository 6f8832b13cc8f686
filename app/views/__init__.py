"""Stored values in the shapes that the API shows."""
