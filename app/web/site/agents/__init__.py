"""The pages about single agents: their records, trades, decisions and badges, and comparing them."""
