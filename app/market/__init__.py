"""Market data other than live feeds: candles, recordings, the simulation, and building snapshots from bars."""
