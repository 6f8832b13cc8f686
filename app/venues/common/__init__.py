"""What the venues' adapters share: requests, sockets, rate limits and trading hours."""
