"""The simulated prices and funding rates of a fault run, and the true record of both."""

import random
from collections import defaultdict
from decimal import Decimal
from math import inf

from tests.support.exchange import Exchange, on_loop
from tests.support.exchange_markets import HOUR_MS, MINUTE_MS
from tests.support.faults.oracle import Gap, Tick, Truth

VENUES = ("bybit", "hyperliquid")

# Bids are whole cents and stops half cents, so a stop is never inside a spread, where bars of mids would miss it.
_CENT, _SPREAD = Decimal("0.01"), Decimal("0.001")
_CENTRE, _BAND, _SPIKE = Decimal(50), Decimal("0.4"), Decimal("1.5")
# Out of the walk's reach, and within a spike's.
FAR_STOPS = {"buy": "49.005", "sell": "50.995"}

_FUNDING_EVERY_MS = {"bybit": 8 * HOUR_MS, "hyperliquid": HOUR_MS}
_STEP_S = 0.1
# A gap begins at the last quote that the league had stored.
_STORED_WITHIN_MS = 10_000


def stop_near(price):
    return str(price.quantize(_CENT) + _CENT / 2)


class SimulatedVenues(Exchange):
    """Every market walks at random inside a band. `path` and `rates` are the truth, whoever was listening."""

    def __init__(self, clock, seed, per_venue=40, heartbeat_s=0.3, world=None):
        self._clock = clock
        super().__init__(heartbeat_s, instruments_per_page=100, markets=0, world=world)
        self.per_venue = per_venue
        self.markets = [name.format(n) for name in ("bybit:SIM{}USDT", "hyperliquid:SIM{}") for n in range(per_venue)]
        # Where the agents that trade all the time do so.
        self.busy_markets = [*self.markets[:3], self.markets[per_venue]]
        self.gaps = []
        self.path = defaultdict(list)
        self.rates = defaultdict(dict)
        self._random = random.Random(f"prices {seed}")
        self._unpublished = []
        self._settled_ms = self.now_ms()

    def __enter__(self):
        super().__enter__()
        for key in self.markets:
            self.add_market(*key.split(":"), _CENTRE, _CENTRE + _SPREAD, tick=_SPREAD)
            self.path[key].append(Tick(0, _CENTRE, _CENTRE + _SPREAD))
        return self

    def now_ms(self):
        return self._clock.now_ms()

    def bid(self, key):
        return self.path[key][-1].bid

    def truth(self):
        return Truth(self.path, self.rates, self.gaps, self.now_ms())

    def begin_gap(self, venues=VENUES, *, is_lost=False):
        """Tells the oracle that the league is about to lose sight of these venues."""
        self.gaps += [Gap(venue, self.now_ms() - _STORED_WITHIN_MS, inf, is_lost) for venue in venues]

    def end_gaps(self):
        self.gaps = [gap._replace(to_ms=min(gap.to_ms, self.now_ms())) for gap in self.gaps]

    def has_caught_up(self, readiness):
        """Whether a league with this answer from /readyz trades in every market and is owed no bars."""
        return all(venue["tradable"] == self.per_venue and not venue.get("owed") for venue in readiness["venues"])

    def run(self, stopping):
        while not stopping.wait(_STEP_S):
            self.step()
        self.publish_all()

    @on_loop
    def spike(self, signs):
        """Each of these markets jumps up or down, past every stop on that side, and is back a moment later."""
        for key, sign in signs.items():
            self._spike(key, sign, self.now_ms())

    @on_loop
    def skip_unwatched(self, span_ms, signs):
        """Skips a long time at once and makes up its prices, with one spike in each of those markets."""
        times_ms = range(self.now_ms() + MINUTE_MS, self.now_ms() + span_ms, 37 * MINUTE_MS)
        self._clock.skip(span_ms)
        for key in self.markets:
            spike_ms = self._random.choice(times_ms)
            for at_ms in times_ms:
                self._walk(key, at_ms)
                if at_ms == spike_ms and key in signs:
                    self._spike(key, signs[key], at_ms)

    @on_loop
    def send_books(self):
        for venue in self._venues.values():
            for market in venue.live_markets():
                venue.send_book(market, self.now_ms())

    @on_loop
    def heavy_requests(self):
        """How many requests have been made to the venue whose limit is tight."""
        return len(self._venues["hyperliquid"].requests)

    @on_loop
    def step(self):
        chance, now_ms = self._random, self.now_ms()
        for key in (*self.busy_markets, *chance.sample(self.markets, 2)):
            self._walk(key, now_ms)
        key = chance.choice(self.busy_markets)
        Exchange.trade.__wrapped__(self, *key.split(":"), self.bid(key))
        # Bybit may settle at any instant, so that every fault meets some settlements.
        if chance.random() < 0.1:
            key = chance.choice(chance.choice((self.markets[:3], self.markets[: self.per_venue])))
            Exchange.announce_funding.__wrapped__(self, *key.split(":"), now_ms + 300)
            self._settle(key, now_ms + 300)
        for hour_ms in range(self._settled_ms // HOUR_MS * HOUR_MS + HOUR_MS, now_ms + 1, HOUR_MS):
            for key in self.markets:
                if hour_ms % _FUNDING_EVERY_MS[key.split(":")[0]] == 0:
                    self._settle(key, hour_ms)
        self._settled_ms = now_ms
        self._publish(now_ms)

    def _walk(self, key, at_ms):
        bid = self.bid(key) + _CENT * round(self._random.gauss(0, 4))
        self._move(key, min(max(bid, _CENTRE - _BAND), _CENTRE + _BAND), at_ms)

    def _spike(self, key, sign, at_ms):
        before = self.bid(key)
        self._move(key, _CENTRE + sign * _SPIKE, at_ms)
        self._move(key, before, at_ms)

    def _move(self, key, bid, at_ms):
        Exchange.quote.__wrapped__(self, *key.split(":"), bid, bid + _SPREAD, at_ms=at_ms)
        self.path[key].append(Tick(at_ms, bid, bid + _SPREAD))

    def _settle(self, key, at_ms):
        rate = Decimal(self._random.choice((-1, 1)) * self._random.randint(1, 500)).scaleb(-6)
        self.rates[key][at_ms] = rate
        self._unpublished.append((at_ms + self._random.randrange(5000), key, at_ms, rate))

    @on_loop
    def publish_all(self):
        self._publish(inf)

    def _publish(self, now_ms):
        for published_ms, key, at_ms, rate in self._unpublished:
            if published_ms <= now_ms:
                Exchange.settle_funding.__wrapped__(self, *key.split(":"), at_ms, rate)
        self._unpublished = [each for each in self._unpublished if each[0] > now_ms]
