"""Finds the coin in a symbol, however a venue or a person spells it."""

import re

_DECORATION = re.compile(r"(?:[-/_ ]?USDT|[-/_ ]?USDC?)?(?::USD[TC]?|[-_ ](?:PERP|SWAP)|\.P)?$")


def coin_of(symbol: str) -> str:
    """`BTC` for each spelling of it. A multiplier is part of the coin: 1000PEPE is not PEPE."""
    upper = symbol.upper()
    return _DECORATION.sub("", upper, count=1) or upper
