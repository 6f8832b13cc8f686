"""Periodic jobs: equity marks, nightly scoring, freezing idle agents, data retention and visit counts."""
