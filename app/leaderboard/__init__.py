"""The standings: the nightly scoring, and the cached table that pages and replies read."""
