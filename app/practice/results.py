"""What an ended run is held against, and what it really was."""

import asyncio
from collections.abc import Sequence

import numpy as np
from sqlmodel import Session

from app.contract.practice import Baselines, Revealed, RevealedMarket
from app.engine.fills import fresh_loss
from app.engine.orders import Order, Trade
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms, rfc3339
from app.leaderboard.nightly.run import score_unranked
from app.leaderboard.reviews import update_reviews
from app.market.midnights import midnights_of_series
from app.market.series import Series
from app.market.simulated import random_stream
from app.practice.engine import AGENT
from app.practice.run import Run
from app.practice.twins import TWINS, Template, twin_rs
from app.signals.columns import Floats
from app.store.queries.midnight_prices import save_midnight_prices
from app.store.queries.nights import latest_night
from app.store.queries.trading import orders_before, trades_after

_ALL = 2**31
_ROUNDING_R = 1e-5


async def score(run: Run) -> None:
    """Scores an ended run once, as a night would, but gives it no rank."""
    database, episode, now_ms = run.database, run.episode, run.markets.moment.now_ms
    midnights = []
    for market in run.markets.instruments():
        hours = await run.markets.series(market, floor_ms(episode.start_ms, DAY_MS) - HOUR_MS, now_ms, HOUR_MS)
        midnights += midnights_of_series(hours)

    def write_scores() -> None:
        with database.writing() as session:
            if latest_night(session) is not None:
                return
            save_midnight_prices(session, midnights)
        # A run that was finished early closed its trades at that very time, and a cut-off counts only earlier ones.
        score_unranked(database, run.league.rules, min(now_ms + 1, episode.end_ms), run.markets.basket())

    async with database.held():
        try:
            await database.in_thread(write_scores)
        except BaseException:
            database.forget()
            raise
        await database.save()
    await update_reviews(run.league)


async def baselines_of(run: Run) -> Baselines:
    value = run.markets.basket().btc
    buy_and_hold_pct = None if value is None else float((value - 1) * 100)
    trades = await run.database.read(_trades_with_entries)
    random, total, rs = random_stream(run.episode.seed), np.zeros(TWINS), []
    for market in run.markets.instruments():
        own = [(trade, entry) for trade, entry in trades if trade.market == market]
        if own and len(series := await run.markets.series(market, run.episode.start_ms, run.episode.end_ms)):
            templates = [_template(trade, entry, run.league.rules) for trade, entry in own]
            total += await asyncio.to_thread(_summed_rs, series, templates, random)
            rs += [float(trade.r) for trade, _ in own]
    if not rs:
        return Baselines(buy_and_hold_pct, 0, None, None)
    # Clean stop-outs are all -1R, and must not be told apart by their rounding.
    worse = total < sum(rs) - _ROUNDING_R * len(rs)
    return Baselines(buy_and_hold_pct, TWINS, float(worse.mean()), round(float(total.mean()) / len(rs), 6))


def revealed(run: Run) -> Revealed:
    episode = run.episode
    return Revealed(
        start=rfc3339(episode.real_start_ms),
        end=rfc3339(run.markets.moment.now_ms - episode.shift_ms),
        seed=episode.seed,
        shift_days=episode.shift_ms // DAY_MS,
        prices=episode.label,
        markets=[
            RevealedMarket(each.shown_as, each.market, each.price_factor, each.volume_factor)
            for each in episode.markets
        ],
    )


def _trades_with_entries(session: Session) -> list[tuple[Trade, Order]]:
    filled = orders_before(session, AGENT, None, _ALL, "filled")
    entries = {order.position_id: order for _, order in filled if order.intent == "entry"}
    return [(trade, entries[trade.id]) for _, trade in trades_after(session, AGENT, 0, _ALL)]


def _template(trade: Trade, entry: Order, rules: Rulebook) -> Template:
    """A twin pays a maker's fee wherever the trade did."""
    assert entry.fill is not None
    assert entry.stop is not None
    costs = rules.costs(trade.market)
    taker = float(costs.taker_fee + costs.slippage)
    at_stake = fresh_loss(entry.sign, trade.qty, entry.fill.price, entry.fill.fee_rate, entry.stop, costs)
    return Template(
        sign=entry.sign,
        stop=float(abs(1 - entry.stop / entry.fill.bid)),
        bars_held=round((trade.closed_ms - trade.opened_ms) / MINUTE_MS),
        entry_cost=float(entry.fill.fee_rate + entry.fill.slippage),
        exit_cost=float(costs.maker_fee) if trade.exit_reason == "target" else taker,
        stop_cost=taker,
        risk_used=min(1.0, float(at_stake / trade.risk)),
    )


def _summed_rs(series: Series, templates: Sequence[Template], random: np.random.RandomState) -> Floats:
    paid = np.cumsum([0.0, *(float(each.rate * each.price) for each in series.settlements)])
    funding = paid[np.searchsorted([each.at_ms for each in series.settlements], series.start_ms, "right")]
    bars = series.columns()
    return sum((twin_rs(bars, funding, template, random) for template in templates), np.zeros(TWINS))
