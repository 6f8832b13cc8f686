"""Practice runs: a league of one account, on past prices and a clock that its agent advances."""
