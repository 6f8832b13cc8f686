"""Recovery from a feed outage: accounts pause, the missed bars are replayed, and then the buffered live data."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from app.engine.accounts import DayStart
from app.engine.debts import Debt, DebtState, Gap
from app.engine.fills import BAR_CHANNEL, RECOVERED_CHANNEL
from app.engine.markets import Market, is_bad
from app.engine.prices import Bar, Quote
from app.engine.state import EngineState
from app.engine.times import DAY_MS, MINUTE_MS, NEVER_MS, floor_ms
from app.engine.transaction import AccountTransaction
from app.engine.triggers.exits import followed, may_hide_stop
from app.engine.triggers.index import is_within_reach
from app.engine.triggers.late_bars import keep_moved_stop, react_late
from app.engine.triggers.reactions import react
from app.engine.triggers.updates import BarUpdate, PriceUpdate, PrintUpdate, QuoteUpdate

LONGEST_WAIT_MS = 5 * MINUTE_MS


class Outages:
    def __init__(self, state: EngineState) -> None:
        self._state = state
        self._end_ms = state.rules.dates.end_ms or NEVER_MS
        # When each market's accounts stop waiting. A further gap does not extend that.
        self._deadlines_ms: dict[str, int] = {}

    def restore(self, market: Market, debts: Iterable[DebtState]) -> None:
        """The backlog is not stored, so each gap is extended to cover it."""
        for debt in sorted(debts, key=lambda debt: debt.gap.from_ms):
            gap = replace(debt.gap, to_ms=max(debt.gap.to_ms, market.seen_ms)) if debt.waiting else debt.gap
            market.debts.append(Debt(gap, debt.mid, debt.waiting, debt.released))
        self._state.note_debts(market)

    def open(self, market: Market, gap: Gap) -> None:
        state = self._state
        if agents := market.triggers.by_agent.keys() - state.set_aside:
            # An account with only an alert here is owed the bars too, but need not wait for them.
            holders = {agent for agent in agents if state.accounts[agent].holds(market.key)}
            market.debts.append(Debt(gap, state.mids[market.key], holders, dict.fromkeys(agents - holders)))
            self._deadlines_ms.setdefault(market.key, state.now_ms + LONGEST_WAIT_MS)
            state.note_debts(market)

    def owed_span(self, market: Market) -> tuple[int, int] | None:
        """The span of bars to fetch."""
        self._drop_needless_debts(market)
        if not market.debts:
            return None
        return min(debt.gap.from_ms for debt in market.debts), max(debt.gap.to_ms for debt in market.debts)

    def release_overdue(self) -> None:
        # After a restart, a market in which nobody holds anything has no gap, so nothing would ask for its bars.
        for market in self._state.markets.values():
            if market.debts:
                self._drop_needless_debts(market)
        for key, deadline_ms in self._deadlines_ms.items():
            market = self._state.markets[key]
            if market.waiting and self._state.now_ms >= deadline_ms:
                self._release(market)

    def settle(
        self, market: Market, span: tuple[int, int], bars: Sequence[Bar], is_covered: Callable[[Gap], bool]
    ) -> list[Gap]:
        """Settles the debts within `span`, oldest first. Returns the outages for which the bars were too few."""
        bars = [bar for bar in bars if _is_sound(bar) and bar.last_ms < self._end_ms]
        unwatched, agents = [], set()
        while market.debts and span[0] <= (gap := market.debts[0].gap).from_ms and gap.to_ms <= span[1]:
            debt = market.debts[0]
            agents |= debt.agents
            if gap.is_outage and not is_covered(gap):
                unwatched.append(gap)
                self._step(sorted(debt.agents), partial(_mark_unwatched, debt=debt))
            missed, before = _within(bars, gap.from_ms, gap.to_ms), dict(debt.released)
            self._play_bars(
                market, debt, [*missed[:-1], *(_without_live_part(bar, market, debt) for bar in missed[-1:])]
            )
            self._play_backlog(market, debt)
            for agent, began in sorted(before.items()):
                if began and (ended := debt.released[agent]) and ended.stop != began.stop:
                    self._step([agent], partial(keep_moved_stop, market=market, gap=gap, began=began, ended=ended))
            self._replace_debts(market, market.debts[1:])
        last = next(iter(_within(bars[-1:], *span)), None)
        if last is not None and market.quote is not None and last.last_ms > market.quote.at_ms:
            # No live quote has followed, as at a delisting or a contest's end.
            channel = RECOVERED_CHANNEL if market.gap_between(*span).is_outage else BAR_CHANNEL
            market.show(Quote(market.key, last.last_ms, last.close, last.close, channel))
        for agent in sorted(agents):
            self._state.review(agent)
        return unwatched

    def _release(self, market: Market) -> None:
        state, agents = self._state, sorted(market.waiting)
        for debt in market.debts:
            debt.released |= {agent: state.accounts[agent].positions.get(market.key) for agent in debt.waiting}
            self._play_backlog(market, debt)
            debt.waiting = set()
        state.note_debts(market)
        for agent in agents:
            state.review(agent)

    def _drop_needless_debts(self, market: Market) -> None:
        """Those whose accounts have nothing in the market any more."""
        resting = market.triggers.by_agent
        needed = [debt for debt in market.debts if any(each in resting for each in chain(debt.waiting, debt.released))]
        if len(needed) < len(market.debts):
            self._replace_debts(market, needed)

    def _replace_debts(self, market: Market, debts: list[Debt]) -> None:
        market.debts = debts
        if not debts:
            self._deadlines_ms.pop(market.key, None)
        self._state.note_debts(market)

    def _play_bars(self, market: Market, debt: Debt, bars: Sequence[Bar]) -> None:
        """Replays bars. Those from before midnight adjust the day's starting equity, and are not today's loss."""
        state, midnight_ms = self._state, floor_ms(self._state.now_ms, DAY_MS)
        if yesterday := [bar for bar in bars if bar.start_ms < midnight_ms]:
            self._step(debt.agents, lambda txn: None)
            before = {agent: state.equity(agent) for agent in sorted(debt.agents)}
            for bar in yesterday:
                self._play_bar(market, debt, bar)
            for agent, equity in before.items():
                txn = state.begin(agent)
                txn.day = DayStart(txn.day.day_ms, txn.day.equity + state.equity(agent) - equity)
                state.commit(txn)
        for bar in bars[len(yesterday) :]:
            self._play_bar(market, debt, bar)

    def _play_bar(self, market: Market, debt: Debt, bar: Bar) -> None:
        def play(txn: AccountTransaction) -> None:
            agent = txn.account.id
            stood = debt.released.get(agent, txn.account.positions.get(market.key))
            if agent in debt.released:
                update = BarUpdate(bar, recovered=True)
                debt.released[agent] = react_late(txn, market, update, stood) or stood
                # The stop that stood in a later gap is the one that this bar has moved.
                for later in market.debts[1:]:
                    if (copy := later.released.get(agent)) is not None:
                        later.released[agent] = followed(copy, update, market.instrument)
            else:
                # An overnight closure is not a feed failure, so its first bars fill waiting orders as usual.
                react(txn, market, BarUpdate(bar, recovered=debt.gap.is_outage))
            if stood is not None and debt.gap.is_outage and may_hide_stop(stood, bar):
                _mark_unwatched(txn, debt)

        debt.mid = bar.close
        reached = market.triggers.met_by_range(bar.low, bar.high, bar.start_ms)
        met = {agent for agent in reached if agent in debt.waiting or agent in debt.released}
        # The index has the current stops and targets, which a released account may have moved since the gap.
        met.update(each for each, stood in debt.released.items() if stood and is_within_reach(stood, bar.low, bar.high))
        self._step(sorted(met), play)

    def _play_backlog(self, market: Market, debt: Debt) -> None:
        backlog, debt.backlog = debt.backlog, []
        quote, at_ms = None, debt.gap.to_ms
        update: PriceUpdate
        for each in backlog:
            at_ms = max(at_ms, each.at_ms)
            if isinstance(each, Quote):
                quote, debt.mid = each, (each.bid + each.ask) / 2
                met, update = market.triggers.met_by_quote(each.bid, each.ask, each.at_ms), QuoteUpdate(each, at_ms)
            else:
                quote = quote or market.quote
                assert quote is not None
                met, update = market.triggers.met_by_print(each.price), PrintUpdate(each, quote, at_ms)
            self._step([agent for agent in met if agent in debt.waiting], partial(react, market=market, update=update))

    def _step(self, agents: Iterable[int], action: Callable[[AccountTransaction], object]) -> None:
        """Skips the review, because other markets' prices are from a later time. One review follows at the end."""
        for agent in list(agents):
            self._state.step(agent, action, review=False)


def _mark_unwatched(txn: AccountTransaction, debt: Debt) -> None:
    position = txn.account.positions.get(debt.gap.market)
    stood = debt.released.get(txn.account.id, position)
    if position is not None and stood is not None and position.id == stood.id:
        txn.mark_unwatched(position, debt.gap)


def _within(bars: Sequence[Bar], from_ms: int, to_ms: int) -> list[Bar]:
    return [
        replace(bar, last_ms=min(bar.last_ms, to_ms))
        for bar in bars
        if from_ms <= bar.last_ms and bar.start_ms <= to_ms
    ]


def _without_live_part(bar: Bar, market: Market, debt: Debt) -> Bar:
    """Trims a gap's last bar of any high or low that live quotes showed later, so that those quotes set the fill."""
    quotes = [each for each in debt.backlog if isinstance(each, Quote) and each.at_ms < bar.start_ms + MINUTE_MS]
    # Not if a target could then fill first: when the sequence is unknown, the account gets the worse case.
    passes_target = any(debt.waiting.intersection(market.triggers.met_by_print(each)) for each in (bar.low, bar.high))
    if len(quotes) < 2 or passes_target:
        return bar
    low = max(bar.low, min(bar.open, quotes[0].bid)) if min(each.bid for each in quotes[1:]) <= bar.low else bar.low
    high = min(bar.high, max(bar.open, quotes[0].ask)) if max(each.ask for each in quotes[1:]) >= bar.high else bar.high
    return replace(bar, low=low, high=high, close=min(max(bar.close, low), high))


def _is_sound(bar: Bar) -> bool:
    return not is_bad(Quote(bar.market, bar.start_ms, bar.low, bar.high)) and all(
        price.is_finite() and bar.low <= price <= bar.high for price in (bar.open, bar.close)
    )
