"""What a quote costs when it triggers nothing, with 80 open positions and with 80,000.

python -m benchmarks.triggers
"""

import time
from decimal import Decimal

from app.engine.commands import Enter, Open
from app.engine.engine import Engine
from app.engine.prices import Instrument, Quote
from app.rulebooks import load_rulebook

MARKETS = [f"bybit:C{number}" for number in range(8)]
START_MS = 1_800_000_000_000
QUOTES = 200_000
ROUNDS = 7


def engine_with(agents: int) -> Engine:
    """Every agent holds each of the eight markets, long or short, with its own stop and target."""
    engine, tick = Engine(load_rulebook()), Decimal("0.0001")
    for market in MARKETS:
        engine.list_market(Instrument("bybit", market.partition(":")[2], tick, tick, tick, Decimal(5)))
        engine.on_quote(Quote(market, START_MS, Decimal(100), Decimal("100.01")), START_MS)
    for agent in range(1, agents + 1):
        engine.submit(0, agent, Open(), START_MS)
        away = (2 + tick * agent) * (1 if agent % 2 else -1)
        for market in MARKETS:
            entry = Enter(market, "buy" if agent % 2 else "sell", Decimal(1), 100 - away, target=100 + away)
            engine.submit(0, agent, entry, START_MS)
    for market in MARKETS:
        engine.on_quote(Quote(market, START_MS + 1, Decimal(100), Decimal("100.01")), START_MS + 1)
    engine.drain()
    assert sum(len(account.positions) for account in engine.state.accounts.values()) == agents * len(MARKETS)
    return engine


def cost_ns(engine: Engine, quotes: list[Quote]) -> float:
    began = time.process_time_ns()
    for quote in quotes:
        engine.on_quote(quote, quote.at_ms)
    assert not engine.drain().entries
    return (time.process_time_ns() - began) / len(quotes)


def main() -> None:
    bids = [100 + Decimal(step % 97) / 100 for step in range(QUOTES)]
    quotes = [Quote(MARKETS[step % 8], START_MS + 2, bid, bid + Decimal("0.01")) for step, bid in enumerate(bids)]
    few, many = engine_with(10), engine_with(10_000)
    costs = [(cost_ns(few, quotes), cost_ns(many, quotes)) for _ in range(ROUNDS)]
    with_few, with_many = (min(column) for column in zip(*costs, strict=True))
    print(f"80 positions:     {with_few:,.0f} ns a quote")
    print(f"80,000 positions: {with_many:,.0f} ns a quote, {with_many / with_few:.2f} times as much")


if __name__ == "__main__":
    main()
