"""The operator's own agents: strategies, model agents, their runner and the backtester, on the public API."""
