"""The backtester, which runs strategies on past bars through the league's engine."""
