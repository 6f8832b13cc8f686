"""The engine: commands and market data in, events out. The server, the demo and the backtester all run this one."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from app.engine.calendar import close_out
from app.engine.commands import Command
from app.engine.cycles import Cycle
from app.engine.debts import DebtState, Gap
from app.engine.events import PriceKind
from app.engine.fills import BAR_CHANNEL
from app.engine.funding import Holding, funding_due, holding_of
from app.engine.markets import Market, SavedMarket, is_bad
from app.engine.outages import Outages
from app.engine.prices import Bar, Instrument, Print, Quote, Settlement, Split
from app.engine.queues import CommandQueues
from app.engine.rulebook import Rulebook
from app.engine.splits import split_holding, split_quote
from app.engine.state import Changes, EngineState
from app.engine.times import NEVER_MS, floor_ms
from app.engine.transaction import AccountTransaction
from app.engine.triggers.reactions import react
from app.engine.triggers.updates import BarUpdate, PrintUpdate, QuoteUpdate

_MOST_HELD_UPDATES = 20_000


class Engine:
    """It reads no clock: time is an argument. After any call, `drain` returns the changes."""

    def __init__(self, rules: Rulebook, prices: PriceKind = "live", *, is_practice: bool = False) -> None:
        self.rules = rules
        self.state = EngineState(rules)
        # Gaps whose markets buffer their live data until `resume` is called with the gap's splits.
        self.gaps: list[Gap] = []
        self._outages = Outages(self.state)
        self._queues = CommandQueues(self.state, prices, is_practice)
        self._end_ms = rules.dates.end_ms or NEVER_MS

    def drain(self) -> Changes:
        changes, self.state.changes = self.state.changes, Changes()
        return changes

    # Markets

    def restore_market(self, state: SavedMarket) -> None:
        self.state.markets[state.instrument.market] = Market(state, self.rules, self.state.mids)

    def restore_debts(self, key: str, debts: Iterable[DebtState]) -> None:
        self._outages.restore(self.state.markets[key], debts)

    def list_market(self, instrument: Instrument) -> None:
        if (market := self.state.markets.get(instrument.market)) is None:
            self.restore_market(SavedMarket(instrument, listed=True))
        else:
            market.instrument, market.listed = instrument, True

    def unlist_market(self, key: str, now_ms: int, *, delisted: bool = False) -> None:
        """Stops new entry orders. Open positions continue, unless the venue has delisted the market."""
        self.state.now_ms = now_ms
        market = self.state.markets[key]
        market.listed = False

        def leave(txn: AccountTransaction) -> None:
            if not delisted:
                for order in txn.account.orders_in(key):
                    txn.cancel(order, "unknown_market", now_ms)
            elif (position := txn.leave_market(key, "delisted", now_ms)) is not None:
                txn.exit_at_quote(position, position.qty, "delisted")

        for agent in list(market.triggers.by_agent):
            self.state.step(agent, leave)

    # Commands and time

    def submit(self, ticket: int, agent: int, command: Command, arrival_ms: int, now_ms: int | None = None) -> None:
        """The answer appears in `Changes.answers` under `ticket`, now or after a later update."""
        self.state.now_ms = arrival_ms if now_ms is None else now_ms
        self._queues.submit(ticket, agent, command, arrival_ms)

    def tick(self, now_ms: int) -> None:
        """Expires waiting orders, and times out the waits for missed bars and for fresh books."""
        self.state.now_ms = now_ms
        self._outages.release_overdue()
        if now_ms < self._end_ms:
            self.state.expire_orders()
        self._queues.release_all()

    def exposed_agents(self) -> list[int]:
        """The agents with a position, a waiting order or an alert. Each needs a `review` every minute."""
        return sorted(set().union(*(market.triggers.by_agent for market in self.state.markets.values())))

    def review(self, agents: Iterable[int], now_ms: int) -> None:
        self.state.now_ms = now_ms
        for agent in agents:
            self.state.review(agent)

    def clock_is_slow(self, now_ms: int) -> bool:
        return now_ms < self._queues.clock_slow_until_ms

    # Contests

    def fix_cycle(self, now_ms: int) -> bool:
        """Fixes this cycle's price in every market that has none yet and is fresh. False if that changed nothing."""
        state = self.state
        state.now_ms = now_ms
        cycle = state.cycle if state.is_cycle_fixed(now_ms) else None
        unpriced = (market for key, market in state.markets.items() if cycle is None or key not in cycle.prices)
        fresh = [market for market in unpriced if market.why_stale(now_ms) is None]
        if cycle is not None and not fresh:
            return False
        at_ms = max([now_ms, *(market.time_ms for market in fresh)])
        prices = {market.key: state.mids[market.key] for market in fresh}
        start_ms = floor_ms(now_ms, self.rules.cycle_ms)
        state.set_cycle(Cycle(start_ms, at_ms, prices) if cycle is None else cycle.with_late(prices, at_ms))
        self._queues.release_all()
        return True

    def close_out(self, key: str, last_ms: int | None = None) -> None:
        """Ends a contest, or at `last_ms` a practice run, in a market whose prices up to then have been applied."""
        market, last_ms = self.state.markets[key], last_ms or self._end_ms - 1
        for agent in list(market.triggers.by_agent):
            self.state.step(agent, partial(close_out, market=market, last_ms=last_ms), review=False)

    def end(self) -> None:
        """Declares a contest's ledgers complete, unless an account that is set aside could not be closed out."""
        if not self.state.has_ended and not self.exposed_agents():
            self.state.has_ended, self.state.changes.ended_ms = True, self._end_ms

    # Live data

    def on_quote(self, quote: Quote, now_ms: int) -> None:
        if (market := self.state.markets.get(quote.market)) is not None:
            self.state.now_ms = now_ms
            if quote.at_ms > now_ms + self.rules.freshness.clock_tolerance_ms:
                quote = replace(quote, at_ms=self._note_slow_clock(now_ms))
            self._take_quote(market, quote)

    def on_print(self, trade: Print, now_ms: int) -> None:
        if (market := self.state.markets.get(trade.market)) is not None:
            self.state.now_ms = now_ms
            if trade.at_ms > now_ms + self.rules.freshness.clock_tolerance_ms:
                trade = replace(trade, at_ms=self._note_slow_clock(now_ms))
            self._take_print(market, trade)

    def interrupt(self, key: str, now_ms: int) -> None:
        """The market's feed was lost."""
        self.state.now_ms = now_ms
        self._take_interruption(self.state.markets[key])

    # Outages

    def resume(self, gap: Gap, now_ms: int, splits: Sequence[Split] = ()) -> None:
        """Applies a gap's splits and resumes its market. Accounts with a position or order there wait for its bars."""
        market = self.state.markets[gap.market]
        self.state.now_ms = now_ms
        for split in splits:
            self._split(market, split)
        self._outages.open(market, gap)
        held, market.held = market.held or [], None
        market.seen_ms, market.interrupted = gap.to_ms, False
        market.fault = "its first quote since the outage has yet to come"
        for update in held:
            if isinstance(update, Quote):
                self._take_quote(market, update)
            elif isinstance(update, Print):
                self._take_print(market, update)
            else:
                self._take_interruption(market)

    def owed_span(self, key: str) -> tuple[int, int] | None:
        """The time span of the one-minute bars that this market still needs, if any."""
        return self._outages.owed_span(self.state.markets[key])

    def settle(
        self, key: str, span: tuple[int, int], bars: Sequence[Bar], now_ms: int, is_covered: Callable[[Gap], bool]
    ) -> list[Gap]:
        """Replays the final set of bars for a span. Returns the outages that they do not cover."""
        self.state.now_ms = now_ms
        unwatched = self._outages.settle(self.state.markets[key], span, bars, is_covered)
        self._queues.release(key)
        return unwatched

    def awaiting_bars(self, key: str, at_ms: int) -> set[int]:
        """The accounts whose size at that moment is not known yet, because earlier bars are still missing."""
        market = self.state.markets[key]
        debts = (debt for debt in (*market.debts, *market.deferred_debts) if debt.gap.from_ms <= at_ms)
        return set().union(*(debt.agents for debt in debts)) & market.triggers.by_agent.keys()

    # History

    def on_bars(self, bars: Sequence[Bar]) -> None:
        """Plays bars that share a start, one for each market. Commands that arrived before it fill at the opens."""
        state = self.state
        # A backtested strategy can decide at any bar, so a price fixed earlier would give it look-ahead.
        self._queues.at_cycle_prices = False
        if bars[0].last_ms >= self._end_ms:
            self.tick(bars[0].last_ms)
            for key in state.markets:
                self.close_out(key)
            self.end()
            return
        self.fill_at_opens(bars)
        state.now_ms = bars[0].last_ms
        for bar in bars:
            quote = Quote(bar.market, bar.last_ms, bar.close, bar.close, BAR_CHANNEL)
            state.markets[bar.market].accept(quote, bar.last_ms)
        for bar in bars:
            market = state.markets[bar.market]
            if agents := market.triggers.met_by_range(bar.low, bar.high, bar.start_ms):
                update = BarUpdate(bar, others={each.market: each for each in bars})
                for agent in agents:
                    state.step(agent, partial(react, market=market, update=update))
        state.expire_orders()

    def fill_at_opens(self, bars: Sequence[Bar]) -> None:
        """Runs the waiting commands at the opens of bars that share a start. `on_bars` plays the rest of them later."""
        if self._queues.waiting:
            self._play_opens(bars)

    # Funding

    def holdings_at(self, key: str, at_ms: int) -> list[Holding]:
        """The positions whose size has not changed since before `at_ms`. Past sizes are in `Changes.holdings`."""
        agents = self.state.markets[key].triggers.by_agent
        positions = ((agent, self.state.accounts[agent].positions.get(key)) for agent in agents)
        return [
            holding_of(agent, position, at_ms)
            for agent, position in positions
            if position is not None and position.sized_ms < at_ms
        ]

    def fund(self, settlement: Settlement, holdings: Iterable[Holding], now_ms: int) -> None:
        if not self.rules.fills.funding or self.state.has_ended:
            return
        self.state.now_ms = now_ms
        for holding in holdings:
            self.state.step(
                holding.agent, partial(AccountTransaction.emit, event=funding_due(holding, settlement), at_ms=now_ms)
            )

    def _note_slow_clock(self, now_ms: int) -> int:
        """Pauses entry orders and returns a capped timestamp: a far-future one would make later messages look old."""
        freshness = self.rules.freshness
        self._queues.clock_slow_until_ms = now_ms + freshness.stale_after_ms
        return now_ms + freshness.clock_tolerance_ms

    def _take_quote(self, market: Market, quote: Quote) -> None:
        if market.held is not None:
            _hold(market.held, quote)
            return
        if quote.at_ms >= self._end_ms:
            return
        # Drop an out-of-order quote from a lagging channel, unless it is `seen_ms` that lies in the future.
        if quote.at_ms < market.seen_ms <= self.state.now_ms + self.rules.freshness.stale_after_ms:
            return
        if is_bad(quote):
            market.distrust()
        elif market.has_gap_before(quote.at_ms) and market.triggers.by_agent:
            market.held = [quote]
            self.gaps.append(market.gap_until(quote.at_ms))
        elif market.believes(quote):
            if market.waiting:
                market.debts[-1].keep(quote)
            market.accept(quote, self.state.now_ms)
            if not market.triggers.is_quiet(quote.bid, quote.ask, quote.at_ms):
                self._react_to_quote(market, quote)
        if market.key in self._queues.waiting:
            self._queues.release(market.key)

    def _react_to_quote(self, market: Market, quote: Quote) -> None:
        for agent in market.triggers.met_by_quote(quote.bid, quote.ask, quote.at_ms):
            if agent not in market.waiting:
                self.state.step(agent, partial(react, market=market, update=QuoteUpdate(quote, market.time_ms)))
        market.triggers.follow(quote.bid, quote.ask, market.time_ms)

    def _take_print(self, market: Market, trade: Print) -> None:
        if market.held is not None:
            _hold(market.held, trade)
        # A trade in a gap is left to the missed bars, which cancel a waiting order instead of filling it.
        elif not market.has_gap_before(trade.at_ms) and trade.price.is_finite() and market.is_near(trade.price):
            if trade.at_ms >= self._end_ms or (quote := market.quote) is None:
                return
            if market.waiting:
                market.debts[-1].keep(trade)
            for agent in market.triggers.met_by_print(trade.price):
                if agent not in market.waiting:
                    at_ms = market.time_ms = max(market.time_ms, trade.at_ms)
                    self.state.step(agent, partial(react, market=market, update=PrintUpdate(trade, quote, at_ms)))

    def _take_interruption(self, market: Market) -> None:
        if market.held is not None:
            _hold(market.held, None)
        else:
            market.interrupt()
            self._queues.release(market.key)

    def _play_opens(self, bars: Sequence[Bar]) -> None:
        state = self.state
        state.now_ms = start_ms = bars[0].start_ms
        for bar in bars:
            state.markets[bar.market].accept(Quote(bar.market, start_ms, bar.open, bar.open, BAR_CHANNEL), start_ms)
        # As with a live quote, what the open triggers comes before any command.
        for bar in bars:
            for agent in self._queues.waiting.get(bar.market, ()):
                state.step(agent, partial(react, market=state.markets[bar.market], update=BarUpdate(bar).opening()))
        self._queues.release_all()

    def _split(self, market: Market, split: Split) -> None:
        if split.at_ms > market.split_ms and market.quote is not None:
            if span := self._outages.owed_span(market):
                # Bars come in post-split prices, which cannot be compared with pre-split stops.
                self._outages.settle(market, span, [], lambda gap: False)
            market.split_ms = split.at_ms
            for agent in list(market.triggers.by_agent):
                self.state.step(agent, partial(split_holding, split=split), review=False)
            market.show(split_quote(market.quote, split))
            if self.state.cycle is not None:
                self.state.set_cycle(self.state.cycle.without(market.key))


def _hold(held: list[Quote | Print | None], update: Quote | Print | None) -> None:
    """Buffers an update. Once the buffer is full, the updates that are dropped become another gap."""
    if len(held) < _MOST_HELD_UPDATES:
        held.append(update)
    elif held[-1] is not None:
        held.append(None)
