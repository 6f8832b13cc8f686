"""Each cycle's snapshot of the markets: building it, and serving it."""
