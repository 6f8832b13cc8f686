"""Generates the demo's history: the house agents trade past bars through the engine, into the store."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from itertools import zip_longest

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlmodel import Session

from agents_house.backtest.playback import Playback, decision_step_ms
from agents_house.strategies.actions import Action
from agents_house.strategies.strategy import Strategy
from app.access.keys import secret_hash
from app.cli.demo.house import HOUSE, key_of, name_of
from app.cli.demo.market import PAST_MS, WARM_UP_MS
from app.cli.demo.past_decisions import PastDecisions
from app.engine.accounts import Account
from app.engine.codec import encode
from app.engine.commands import Outcome, TradingCommand
from app.engine.prices import split_market
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS, floor_ms
from app.leaderboard.nightly.run import score_midnight
from app.market.coins import coin_of
from app.market.history import History, Timeline
from app.market.midnights import midnights_of_series
from app.market.series import OPEN
from app.moderation.names import read_name
from app.moderation.remarks import make_remark
from app.runtime.loading import load_engine
from app.store.commit import Batch
from app.store.db.database import Database
from app.store.db.ownership import raise_epoch
from app.store.idempotency import Submission
from app.store.identity import Identity, read_fact, write_fact
from app.store.queries.agents import agent_of, free_slug, set_key_hash
from app.store.queries.funding import close_funding_through, mark_booked
from app.store.queries.marks import Basket, mark_time, write_marks
from app.store.queries.midnight_prices import save_midnight_prices
from app.store.tables.agents import AgentRow

_HOUSE_FACT = "demo:house"
# More would slow the first start.
_MOST_MARKETS = 4
_BUSIEST_OVER_MS = 5 * DAY_MS
_BASKET = ("BTC", "ETH")


class House(Struct, frozen=True):
    """The house agents' markets, each strategy's agent id, and how far their history has been played."""

    markets: list[str]
    agents: dict[str, int]
    played_ms: int
    is_played: bool = False


def find_house(session: Session, secret: bytes) -> House | None:
    """Also resets the agents' keys from the secret, which the operator may have changed."""
    if (text := read_fact(session, _HOUSE_FACT)) is None:
        return None
    house = msgspec.json.decode(text, type=House)
    for agent, strategy in _strategies(house).items():
        set_key_hash(session, agent, secret_hash(key_of(strategy, secret)))
    return house


def enrol_house(session: Session, secret: bytes, rules: Rulebook, timeline: Timeline, now_ms: int) -> House:
    from_ms = max(timeline.start_ms, floor_ms(now_ms, DAY_MS) - PAST_MS, rules.dates.start_ms or 0)
    markets = _house_markets(timeline.between(now_ms - _BUSIEST_OVER_MS, now_ms), rules)
    first = _history(timeline, markets, from_ms, from_ms + HOUR_MS).series.items()
    basket = _basket({market: int(each.ticks[0, OPEN]) * each.instrument.tick for market, each in first if len(each)})
    agents = {strategy.name: _enrol(session, strategy, secret, basket, from_ms, now_ms) for strategy in HOUSE}
    house = House(markets, agents, from_ms)
    write_fact(session, _HOUSE_FACT, encode(house).decode())
    return house


class Past:
    """Each day is one transaction, so a start that was cut short goes on from its last midnight."""

    def __init__(self, database: Database, identity: Identity, house: House) -> None:
        self._database = database
        self._house = house
        with database.writing() as session:
            self._engine, self._committer = load_engine(session, identity, raise_epoch(session), house.played_ms)
        for market in self._engine.state.markets.values():
            # No bar has been missed since the stored quote, so unlike after a live restart it can be traded on.
            if market.quote is not None:
                market.accept(market.quote, house.played_ms)
        # By ticket. The first ticket is that of opening the accounts.
        self._submissions: list[Submission | None] = [None]
        self._marks: list[tuple[int, list[Account], dict[str, Decimal]]] = []

    def play(self, timeline: Timeline, now_ms: int) -> None:
        state, from_ms = self._engine.state, self._house.played_ms
        last_ms = state.rules.dates.end_ms or NEVER_MS
        end_ms = max(from_ms, min(floor_ms(now_ms, MINUTE_MS), last_ms))
        history = _history(timeline, self._house.markets, from_ms - WARM_UP_MS, end_ms)
        submit = partial(self._submit, PastDecisions(self._database, state.rules, history))
        playback = Playback(self._engine, history, _strategies(self._house), submit)
        with self._database.writing() as session:
            for series in history.series.values():
                save_midnight_prices(session, midnights_of_series(series))
        self._score(from_ms)
        # The latest bar is left to the agents to act on through the API, as soon as the server is up.
        step_ms = max(HOUR_MS, decision_step_ms(state.rules, HOUR_MS))
        for at_ms in playback.play(from_ms, decide_before_ms=floor_ms(end_ms, step_ms)):
            if at_ms == last_ms:
                break
            if at_ms == mark_time(at_ms, state.rules):
                self._marks.append((at_ms, list(state.accounts.values()), dict(state.mids)))
            if at_ms % DAY_MS == 0:
                self._commit(history, at_ms, is_last=False)
                self._score(at_ms)
        if end_ms == last_ms:
            self._end(end_ms)
        self._commit(history, end_ms, is_last=True)
        if end_ms == last_ms:
            self._score(end_ms)

    def _end(self, end_ms: int) -> None:
        self._engine.tick(end_ms)
        for market in self._engine.state.markets:
            self._engine.close_out(market)
        self._engine.end()

    def _submit(
        self, decisions: PastDecisions, agent: int, command: TradingCommand, action: Action, arrival_ms: int
    ) -> None:
        remark, _ = make_remark(action.reasoning, action.strategy, None, decisions.log(agent, action, arrival_ms + 1))
        command = replace(command, remark=None if remark is None else remark.digest)
        self._submissions.append(Submission(agent, command, remark))
        self._engine.submit(len(self._submissions) - 1, agent, command, arrival_ms)

    def _commit(self, history: History, at_ms: int, *, is_last: bool) -> None:
        state, changes = self._engine.state, self._engine.drain()
        for _, fault in changes.faults:
            raise fault
        answered = ((self._submissions[ticket], answer) for ticket, answer in changes.answers)
        accepted = [
            (submission, answer)
            for submission, answer in answered
            if submission is not None and isinstance(answer, Outcome)
        ]
        batch = Batch(at_ms, changes, accepted, [market.state() for market in state.markets.values()])
        played = history.between(self._house.played_ms, at_ms).series
        self._house = replace(self._house, played_ms=at_ms, is_played=is_last)
        with self._database.writing() as session:
            self._committer.commit(session, batch)
            for market, series in played.items():
                mark_booked(session, list(series.settlements))
                close_funding_through(session, market, at_ms - 1)
            for mark_ms, accounts, mids in self._marks:
                write_marks(session, state.rules, mark_ms, accounts, mids, _basket(mids))
            write_fact(session, _HOUSE_FACT, encode(self._house).decode())
        self._marks.clear()

    def _score(self, midnight_ms: int) -> None:
        quotes = {key: market.quote for key, market in self._engine.state.markets.items() if market.quote is not None}
        score_midnight(self._database, self._engine.rules, midnight_ms, quotes)


def _strategies(house: House) -> dict[int, Strategy]:
    return {house.agents[strategy.name]: strategy for strategy in HOUSE if strategy.name in house.agents}


def _house_markets(history: History, rules: Rulebook) -> list[str]:
    """One market for each coin: BTC and ETH, even if only context, and then the venues' busiest alternately."""
    preferred = sorted(history.series.values(), key=lambda series: list(rules.venues).index(series.instrument.venue))
    by_coin = {coin_of(series.instrument.symbol): series for series in reversed(preferred)}
    basket = [by_coin.pop(coin).instrument.market for coin in _BASKET if coin in by_coin]
    busiest = sorted(by_coin.values(), key=lambda series: -float(series.columns().close @ series.volume))
    others = [series.instrument.market for series in busiest if not rules.is_context(series.instrument.market)]
    by_venue = ([market for market in others if split_market(market)[0] == venue] for venue in rules.venues)
    in_turn = [market for markets in zip_longest(*by_venue) for market in markets if market]
    traded = sum(not rules.is_context(market) for market in basket)
    return basket + in_turn[: _MOST_MARKETS - traded]


def _history(timeline: Timeline, markets: Iterable[str], start_ms: int, end_ms: int) -> History:
    return History(timeline.label, (timeline.series_between(market, start_ms, end_ms) for market in markets))


def _basket(prices: Mapping[str, Decimal]) -> Basket:
    by_coin = {coin_of(split_market(market)[1]): price for market, price in prices.items()}
    return Basket(*map(by_coin.get, _BASKET))


def _enrol(session: Session, strategy: Strategy, secret: bytes, basket: Basket, joined_ms: int, now_ms: int) -> int:
    name = read_name(name_of(strategy), house=True)
    row = AgentRow(
        slug=free_slug(session, name.slug),
        name=name.text,
        skeleton=name.skeleton,
        key_hash=secret_hash(key_of(strategy, secret)),
        house=True,
        joined_ms=joined_ms,
        last_seen_ms=now_ms,
        source="demo",
    )
    row.btc_at_joining, row.eth_at_joining = basket.as_text()
    session.add(row)
    session.flush()
    return agent_of(row).id
