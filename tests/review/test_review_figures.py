"""The review's arithmetic, on trades whose figures are worked out here."""

from decimal import Decimal as D
from statistics import stdev

import numpy as np
import pytest
from msgspec.json import decode, encode
from msgspec.structs import replace

from app.engine.orders import Trade
from app.engine.prices import Instrument
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, from_rfc3339
from app.market.series import Series
from app.review.excursions import measured
from app.review.facts import SizeChange, TradeFacts, exposure_of, plain_exposure
from app.review.groups import student_tails
from app.review.report import review_from
from app.review.totals import Totals
from app.scoring.timing import Drifts, MidnightPrice
from tests.support.scoring import START_MS

ONE = D(1)


def facts(pnl, day=0, *, market="bybit:X", side="long", fees=0, funding=0, reason="close", fills=None, **more):
    """It risks $10."""
    opened_ms = START_MS + day * DAY_MS
    fills = fills or [SizeChange(opened_ms, 1, 100), SizeChange(opened_ms + HOUR_MS, -1, 100)]
    money = (D(str(pnl)), D(fees), D(funding), D(10), D(str(pnl)) / 10)
    trade = Trade("pos", market, side, "", ONE, D(100), D(100), *money, reason, fills[0].at_ms, fills[-1].at_ms)
    return TradeFacts(trade, fills, more.pop("slippage", D(0)), exposure_of(trade, fills), **more)


def reviewed(trades, label=lambda _: None, prices=()):
    totals = Totals()
    for number, each in enumerate(trades):
        totals.count(each, label(number))
    return review_from(decode(encode(totals), type=Totals), Drifts(prices))


def bars(highs_and_lows, *, without=None, venue="bybit", start_ms=START_MS):
    rows = [(minute, high, low) for minute, (high, low) in enumerate(highs_and_lows) if minute != without]
    starts = np.array([start_ms + minute * MINUTE_MS for minute, _, _ in rows])
    ticks = np.array([[low, high, low, high] for _, high, low in rows])
    series = Series(Instrument(venue, "X", ONE, ONE, ONE, ONE), starts, ticks, np.ones(len(rows)))
    return lambda *_: series


def fill(minute, qty, price):
    return SizeChange(START_MS + round(minute * MINUTE_MS), qty, price)


def test_costs_add_up_and_the_weightiest_finding_comes_first():
    review = reviewed([facts(-185, fees=167, slippage=D(20), funding=-1)] * 2)
    costs = review.costs
    assert (review.average_r, costs.fees_r, costs.slippage_r, costs.funding_r) == (-18.5, 16.7, 2, -0.1)
    assert (costs.gross_r, costs.gross, costs.fees, review.pnl) == (0.1, 2, 334, -370)
    assert review.findings[1:] == ["Fees took $334 of your $370 loss.", "Slippage took $40 of your $370 loss."]
    assert review.findings[0].startswith("2 trades lost more than 1.5R, which cost you 35.0R beyond")


@pytest.mark.parametrize(
    ("trade", "finding"),
    [
        (facts(-3, fees=5), "Fees took $5.00, and turned a $2.00 gain into your $3.00 loss."),
        (facts(1200, fees=300), "Fees took $300 of a $1,500 gain, and left you $1,200."),
        (facts(4, funding=-2), "Funding paid you $2.00, and you made $4.00 in all."),
        (facts(-9), "Even before costs, your trades lost $9.00."),
    ],
)
def test_each_way_that_costs_can_stand_to_the_result(trade, finding):
    assert reviewed([trade]).findings == [finding]


def test_no_trades_give_an_empty_review():
    review = reviewed([])
    assert (review.trades, review.average_r, review.costs.fees_r, review.findings) == (0, None, None, [])


@pytest.mark.parametrize(
    ("t", "degrees", "tails"), [(6.314, 1, 0.1), (4.303, 2, 0.05), (4.032, 5, 0.01), (1.697, 30, 0.1)]
)
def test_students_t_against_its_tables(t, degrees, tails):
    assert student_tails(t, degrees) == pytest.approx(tails, rel=2e-3)


def test_a_range_counts_days_and_not_the_trades_that_moved_together():
    results = [1, -1, 2, 0.5, -0.5, 1]
    (group,) = reviewed([facts(r * 10, day) for day, r in enumerate(results) for _ in range(8)]).by.side
    margin = 2.015048 * stdev(results) / 6**0.5
    assert (group.trades, group.low, group.high) == pytest.approx((48, 0.5 - margin, 0.5 + margin), abs=2e-6)
    assert reviewed([facts(1)]).by.side[0].low is None


def test_a_real_difference_is_named_and_the_same_one_among_many_groups_is_not():
    def market(name, edge):
        return [facts(edge + (10 if day % 2 else -10), day, market=name) for day in range(20)]

    def named(trades):
        return [each for each in reviewed(trades).findings if "luck" in each]

    def twin(name):
        return [replace(each, trade=replace(each.trade, pnl=-each.trade.pnl)) for each in market(name, 0)]

    (finding,) = named(market("bybit:A", 12) + twin("bybit:B"))
    assert finding.startswith("Your 20 trades in bybit:A averaged +1.20R and the other 20 averaged +0.00R")
    assert named(market("bybit:A", 12) + [each for number in range(40) for each in twin(f"bybit:{number}")]) == []
    # Stops lose and targets win whatever the agent does.
    assert named([facts(r, day, reason=why) for day in range(20) for r, why in ((-10, "stop"), (10, "target"))]) == []


def test_a_side_is_not_named_for_what_the_drift_gave_it():
    trades = [
        facts(sign * 5 + day % 2, day, side=side) for day in range(20) for side, sign in (("long", 1), ("short", -1))
    ]

    def named(growth):
        prices = [MidnightPrice("bybit:X", START_MS + day * DAY_MS, D(growth) ** day) for day in range(21)]
        return [each[:21] for each in reviewed(trades, prices=prices).findings if "luck" in each]

    # An hour's holding of ten times the risk earns 0.5R where the price rises 120% a day.
    assert (named(1), named("0.5"), named("2.2")) == (["Your 20 long trades a"], ["Your 20 long trades a"], [])


def test_labels_without_end_keep_the_review_small_and_lose_no_trade():
    review = reviewed([facts(10**9)] * 400, label=lambda number: f"label {number}")
    assert (len(review.by.strategy), review.by.strategy[-1].name, review.by.strategy[-1].trades) == (31, "(other)", 370)


def test_confidence_stands_against_the_win_rate():
    review = reviewed([facts(10 if number < 10 else -10, confidence=0.7 + number % 2 * 0.3) for number in range(40)])
    bands = [(band.low, band.high, band.trades, band.confidence, band.win_rate) for band in review.confidence]
    assert bands == [(0.7, 0.8, 20, 0.7, 0.25), (0.9, 1, 20, 1, 0.25)]
    assert "You stated 85% confidence on average, and won 25% of those 40 trades." in review.findings


def test_exposure_follows_the_size_and_its_average_price():
    day = DAY_MS / MINUTE_MS
    short = facts(0, side="short", fills=[fill(0, 10, 101), fill(day / 2, -4, 90), fill(day * 1.5, -6, 95)])
    assert short.exposure == pytest.approx(-1111 / 10)
    added = facts(0, fills=[fill(0, 1, 100), fill(day, 1, 120), fill(2 * day, -1, 500), fill(3 * day, -1, 1)])
    assert added.exposure == pytest.approx((100 + 220 + 110) / 10)
    assert plain_exposure(facts(0, side="short").trade) == pytest.approx(-100 / 24 / 10)


def test_excursions_use_only_prices_that_the_trade_lived_through():
    minutes = [(150, 50), (108, 99), (104, 97), (160, 40)]
    long = facts(0, fills=[fill(0.5, 1, 100), fill(3.5, -1, 95)])
    short = replace(long, trade=replace(long.trade, side="short"))
    assert [(each.mfe_r, each.mae_r) for each in (measured(t, bars(minutes)) for t in (long, short))] == [
        (0.8, 0.5),
        (0.5, 0.8),
    ]
    assert measured(long, bars(minutes, without=2)).mfe_r is None
    assert measured(long, lambda *_: None).mfe_r is None
    assert measured(replace(long, was_split=True), bars(minutes)).mfe_r is None
    # Half leaves at 106, so the rest at 120 makes $6 + $20, and at 80 $6 - $20.
    halved = facts(0, fills=[fill(0, 2, 100), fill(1, -1, 106), fill(2, -1, 100)])
    found = measured(halved, bars([(107, 99), (120, 80)]))
    assert (found.mfe_r, found.mae_r) == (2.6, 1.4)


def test_a_stock_misses_no_bars_overnight():
    close_ms, open_ms = from_rfc3339("2026-03-02T21:00Z"), from_rfc3339("2026-03-03T14:30Z")
    evening, morning = (
        bars([(high, 100)], venue="yahoo", start_ms=at_ms)()
        for high, at_ms in ((101, close_ms - MINUTE_MS), (103, open_ms))
    )
    held = facts(0, fills=[SizeChange(close_ms - MINUTE_MS, 1, 100), SizeChange(open_ms + MINUTE_MS, -1, 100)])
    assert measured(held, lambda *_: evening.followed_by([morning])).mfe_r == 0.3


def test_a_stopped_trade_is_watched_for_a_whole_day():
    stopped = facts(-10, reason="stop", target=110.0, fills=[fill(0, 1, 100), fill(1, -1, 90)])

    def after(high, minutes=1440, at=700):
        day = [(high if minute == at else 100, 90) for minute in range(minutes + 1)]
        return measured(stopped, bars(day))

    found = [after(111), after(110), after(111, minutes=1439), after(111, minutes=1500, at=1441)]
    assert [each.then_reached_target for each in found] == [True, False, None, False]
    excursions = reviewed(found).excursions
    assert (excursions.trades, excursions.mae_r, excursions.stopped, excursions.then_reached_target) == (4, 1, 3, 1)
