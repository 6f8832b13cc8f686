"""A contest with a past, under either shipped format, whose results can be worked out by hand.

BTC goes from 80,000 to 100,000 and ETH from 3,750 to 3,000, so that holding both gains (25% - 20%) / 2 = 2.5%.
"""

from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal

from app.engine.codec import encode
from app.engine.markets import SavedMarket
from app.engine.prices import Instrument, Quote
from app.engine.times import DAY_MS, HOUR_MS, floor_ms, from_rfc3339, rfc3339
from app.leaderboard.nightly.run import score_midnight
from app.rulebooks import load_rulebook
from app.scoring.trades import Trade
from app.settings import Settings
from app.store.queries.contest import write_ended
from app.store.queries.journal import add_decision
from app.store.queries.marks import Basket, finish_mark, write_equities
from app.store.tables.journal import DecisionRow, TranscriptRow
from app.store.tables.league import MarketRow
from tests.support.contest_exchange import ContestExchange
from tests.support.inprocess import InProcessServer, World
from tests.support.inprocess.world import START
from tests.support.seeding import new_store, seed_agent

DAYS = 10
TODAY_MS = floor_ms(from_rfc3339(START), DAY_MS)
START_MS = TODAY_MS - DAYS * DAY_MS
FIRST, LAST = Basket(Decimal(80_000), Decimal(3750)), Basket(Decimal(100_000), Decimal(3000))

# The day of joining, return and model cost in % of capital, and each day's results in R.
CONTESTANTS = {
    "Big Spender": (0, "6", "2", [[2, -1]] + [[]] * 8 + [[1]]),
    "Thrifty": (0, "5", "0.1", [[1.2, -1], [2, -0.5]] * 5),
    "One Burst": (0, "1", "0.5", [[1, -1, 1] * 5]),
    "Underwater": (0, "-3", "0.25", [[-1, 0.5], [-1, -0.2]] * 5),
    "Latecomer": (7, "9", "0", [[]] * 7 + [[1, 2, -1] * 2] * 3),
}
_MARKETS = {
    "hold-challenge": "",
    "season": """
[venues.binance]
symbols = ["ETHUSDT", "SOLUSDT"]
[venues.hyperliquid]
symbols = ["HYPE"]
[venues.yahoo]
symbols = ["AAPL", "MSFT"]
""",
}


def rulebook_file(folder, name, dates_ms=None, more=""):
    """A shipped format, cut down to markets that the loopback exchange has."""
    text = f'extends = "{name}"\nname = "cup"\n{more}\n{_MARKETS[name]}'
    if dates_ms is not None:
        text += "[dates]\nstart = {}\nend = {}\n".format(*map(rfc3339, dates_ms))
    (folder / "cup.toml").write_text(text)
    return str(folder / "cup.toml")


def seed_contest(session, rules, contestants=CONTESTANTS):
    agents = {}
    for number, (name, (first_day, return_pct, cost_pct, days)) in enumerate(contestants.items()):
        trades = [
            Trade.from_r(at_ms, at_ms + 1, Decimal(str(r)))
            for day, results in enumerate(days)
            for hour, r in enumerate(results, 1)
            for at_ms in [START_MS + day * DAY_MS + hour * HOUR_MS]
        ]
        joined_ms, gain = START_MS + first_day * DAY_MS + number, rules.capital * Decimal(return_pct) / 100
        prices = {"btc_at_joining": str(FIRST.btc), "eth_at_joining": str(FIRST.eth)}
        agent = seed_agent(session, name, joined_ms, trades, balance=rules.capital + gain, house=True, **prices)
        cost = str(rules.capital * Decimal(cost_pct) / 100)
        decision = DecisionRow(agent_id=agent, at_ms=joined_ms + HOUR_MS, action="hold", cost=cost)
        add_decision(session, decision, TranscriptRow(decision_id=0, prompt=f"You are {name}.", raw_reply="[]"))
        agents[agent] = first_day, gain
    for day in range(1, DAYS + 1):
        at_ms, done = START_MS + day * DAY_MS, Decimal(day) / DAYS
        equities = {
            agent: rules.capital + round(gain * (day - first_day) / (DAYS - first_day), 2) - (DAYS - day) % 3 * 40
            for agent, (first_day, gain) in agents.items()
            if day > first_day
        }
        write_equities(session, at_ms, equities)
        btc, eth = FIRST.btc + (LAST.btc - FIRST.btc) * done, FIRST.eth + (LAST.eth - FIRST.eth) * done
        finish_mark(session, at_ms, Basket(btc, eth))


def end_contest(session, rules):
    """What the engine leaves in the store at the end: the last quotes, and word that nothing is open."""
    venue, at_ms = next(iter(rules.venues)), rules.dates.end_ms - 1
    for coin, price in (("BTC", LAST.btc), ("ETH", LAST.eth)):
        instrument = Instrument(venue, f"{coin}USD" if venue == "kraken" else f"{coin}USDT", *[Decimal("0.01")] * 4)
        state = SavedMarket(instrument, True, Quote(instrument.market, at_ms, price, price), at_ms)
        session.add(MarketRow(market=instrument.market, state=encode(state).decode(), funded_ms=at_ms))
    write_ended(session, rules.dates.end_ms)


@contextmanager
def served_contest(folder, name, days_left=None, more="", snapshots=False, contestants=CONTESTANTS):
    """On the day after the tenth. With `days_left` it has dates, and with none left it is over."""
    file = rulebook_file(folder, name, None if days_left is None else (START_MS, TODAY_MS + days_left * DAY_MS), more)
    rules = load_rulebook(file)
    with closing(new_store(Settings(), folder / "data", rules, TODAY_MS)) as database:
        with database.writing() as session:
            seed_contest(session, rules, contestants)
            if days_left == 0:
                end_contest(session, rules)
        score_midnight(database, rules, TODAY_MS, {})
    with World() as world, ContestExchange(world=world) as exchange, ExitStack() as stack:
        server = stack.push(InProcessServer(folder, exchange, rulebook=file, snapshots=snapshots))
        yield server.start("alive" if days_left == 0 else "trading")
