"""The leaderboard: the nightly scoring, agents' rows and returns, and the cache that readers use."""
