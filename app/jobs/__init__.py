"""Scheduled work: marks, nightly runs, freezing idle agents, and forgetting what has expired."""
