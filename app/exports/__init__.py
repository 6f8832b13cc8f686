"""Streaming large replies as CSV, JSON or zip files."""
