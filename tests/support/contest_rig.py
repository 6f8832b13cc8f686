"""The rig under a contest's rules: its coins are at 99.99 / 100.01, and a cycle's price of 100 is fixed at noon."""

from msgspec.structs import replace

from app.engine.rulebook import Dates, Venue
from app.engine.times import HOUR_MS, to_datetime
from app.rulebooks import load_rulebook
from tests.support.rig import COIN, COINS, NOON_MS, Rig, number, recover

CYCLE_MS = 6 * HOUR_MS
# The hours that `keep_hours` gives a market: closed from 13:00 until 06:00 the next day.
CLOSE_MS = NOON_MS + HOUR_MS
OPEN_MS = NOON_MS + 18 * HOUR_MS


def season(start_ms=None, end_ms=None, context=()):
    """The shipped season, moved to the rig's venues."""
    venue = Venue(number("0.001"), number("0.001"), number(0), context=context)
    dates = Dates(start_ms and to_datetime(start_ms), end_ms and to_datetime(end_ms))
    return replace(load_rulebook("season"), venues={"bybit": venue, "hyperliquid": venue}, dates=dates)


class ContestRig(Rig):
    def __init__(self, rules=None, *, fixed=True):
        super().__init__(rules or season())
        for coin in COINS:
            self.quote("99.99", "100.01", coin)
        if fixed:
            self.engine.fix_cycle(self.now_ms)

    @property
    def equity(self):
        return self.account.equity(self.engine.state.mids)

    def mid(self, price, market=COIN):
        self.quote(number(price) - number("0.01"), number(price) + number("0.01"), market)

    def next_cycle(self):
        self.idle(CYCLE_MS - self.now_ms % CYCLE_MS)
        self.engine.fix_cycle(self.now_ms)

    def keep_hours(self, market=COIN):
        self.engine.state.markets[market].closed_until_ms = lambda at_ms: (
            OPEN_MS if CLOSE_MS <= at_ms < OPEN_MS else None
        )

    def close_exchange(self, market=COIN):
        """Its last quote comes a second before the close, and then it sends none."""
        self.keep_hours(market)
        self.idle(CLOSE_MS - 1000 - self.now_ms)
        del self.books[market]
        self.idle(2000)

    def open_exchange(self, price, *bars, splits=()):
        self.wait(OPEN_MS + 5000 - self.now_ms)
        self.mid(price)
        recover(self.engine, self.engine.gaps.pop(), bars, self.now_ms, splits)
