"""Each cycle's snapshot of the markets: fetching its bars, building it, and caching it."""
