"""Runs the engine: the writer, market feeds, funding, outage recovery, and the bus to other processes."""
