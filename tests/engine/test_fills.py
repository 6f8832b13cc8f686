"""Fills and costs. Every figure is worked by hand from the rules."""

from decimal import Decimal as D

import pytest

from app.engine.money import cash, plain
from tests.support.rig import COIN, HYPER, entry


@pytest.mark.parametrize(
    ("side", "stop", "price", "fee", "risk"),
    [
        # 100 × 1.0002; 10 × 100.02 × 0.00055; 10 × (100.02 − 97.9804) + 0.55011 + 0.5388922
        ("buy", 98, "100.02", "0.55011", "21.4850022"),
        # 99.99 × 0.9998; 0.549835011 rounded; 10 × (102.0204 − 99.970002) + 0.54983501 + 0.5611122
        ("sell", 102, "99.970002", "0.54983501", "21.61492721"),
    ],
)
def test_a_market_entry_pays_slippage_and_the_taker_fee(rig, side, stop, price, fee, risk):
    outcome = rig.enter(side, stop=stop)
    assert (outcome.order.fill.price, outcome.order.fill.fee, outcome.position.risk) == (D(price), D(fee), D(risk))
    assert rig.account.balance == 2000 - D(fee)


def test_hyperliquid_has_its_own_fees(rig):
    fill = rig.enter(size="0.01", stop=98000, market=HYPER).order.fill
    assert (fill.price, fill.fee) == (D("100021.0002"), D("0.4500945"))


@pytest.mark.parametrize(("amount", "rounded"), [("0.000000005", "0"), ("0.000000015", "0.00000002"), ("-1e-9", "0")])
def test_cash_rounds_half_to_even_and_prints_plainly(amount, rounded):
    assert plain(cash(D(amount))) == rounded


@pytest.mark.parametrize("price", ["100", "100.7"])
def test_a_limit_that_reaches_the_opposite_quote_is_a_taker_fill(rig, price):
    fill = rig.enter(price=price).order.fill
    assert (fill.price, fill.liquidity) == (D("100.02"), "taker")


@pytest.mark.parametrize(
    ("side", "stop", "price", "update", "fills"),
    [
        ("buy", 97, 99, lambda rig: rig.quote("98.99", "99"), False),
        ("buy", 97, 99, lambda rig: rig.quote("98.98", "98.99"), True),
        ("buy", 97, 99, lambda rig: rig.trade("99"), False),
        ("buy", 97, 99, lambda rig: rig.trade("98.99"), True),
        ("buy", 97, 99, lambda rig: rig.trade("98", at_ms=rig.orders[0].placed_ms - 1), False),
        ("buy", 97, 99, lambda rig: rig.trade("98", at_ms=rig.orders[0].placed_ms), False),
        ("buy", 97, 99, lambda rig: rig.trade("70"), False),
        ("sell", 103, 101, lambda rig: rig.quote("101", "101.01"), False),
        ("sell", 103, 101, lambda rig: rig.quote("101.01", "101.02"), True),
        ("sell", 103, 101, lambda rig: rig.trade("101"), False),
        ("sell", 103, 101, lambda rig: rig.trade("101.01"), True),
    ],
)
def test_a_waiting_limit_fills_only_when_the_price_trades_through(rig, side, stop, price, update, fills):
    assert rig.enter(side, stop=stop, price=price).position is None
    update(rig)
    assert (rig.position is not None) == fills
    if fills:
        fill = rig.orders[-1].fill
        assert (fill.price, fill.liquidity, fill.fee) == (price, "maker", D("0.002") * price)


def test_one_quote_fills_a_waiting_entry_and_then_its_stop(rig):
    rig.quote("101")
    rig.enter(price=100)
    rig.quote("95")
    (trade,) = rig.trades
    assert (trade.entry_price, trade.exit_price, trade.exit_reason) == (100, D("94.981"), "stop")


def test_a_stop_fills_at_the_quote_however_far_past(rig):
    rig.enter(stop="97.5")
    rig.quote("85")
    # (10 × (100.02 − 84.983) + 0.55011 + 0.4674065) / (10 × (100.02 − 97.4805) + 0.55011 + 0.53614275)
    assert rig.trades[0].r == D("-151.3875165") / D("26.48125275")


@pytest.mark.parametrize(
    ("side", "stop", "short_of", "reached"), [("buy", 98, "98.01", "98"), ("sell", 102, "101.98", "101.99")]
)
def test_a_stop_watches_the_side_that_it_would_trade_on(rig, side, stop, short_of, reached):
    rig.enter(side, stop=stop)
    rig.trade(stop - 5 if side == "buy" else stop + 5)
    rig.quote(short_of)
    assert rig.position is not None
    rig.quote(reached)
    assert rig.trades[0].r == -1


@pytest.mark.parametrize("passing", [lambda rig: rig.trade("104.01"), lambda rig: rig.quote("110")])
def test_a_target_is_a_maker_fill_at_its_own_price(rig, passing):
    rig.enter(target=104)
    rig.trade("104")
    rig.quote("104")
    assert rig.position is not None
    passing(rig)
    assert (rig.trades[0].exit_price, rig.orders[-1].fill.fee) == (104, D("0.208"))


def test_a_trade_from_before_the_target_moved_does_not_fill_it(rig):
    rig.enter(target=110)
    before_ms = rig.now_ms
    rig.do(rig.amending(target=101))
    rig.trade("102", at_ms=before_ms)
    assert rig.position is not None


def test_a_breakout_waits_for_its_price_and_fills_at_the_quote(rig):
    rig.enter(type="breakout", price=101)
    rig.trade("102")
    rig.quote("100.98", "100.99")
    assert rig.position is None
    rig.quote("101.49", "101.5")
    assert rig.position.entry_price == D("101.5203")


def test_a_breakout_that_is_already_reached_fills_at_once(rig):
    assert rig.enter(type="breakout", price="99.5").order.fill.price == D("100.02")


@pytest.mark.parametrize(
    ("fields", "reason"), [({"size": 30}, "position_risk_limit"), ({"target": 102}, "target_wrong_side")]
)
def test_a_breakout_that_the_rules_refuse_is_cancelled_with_their_reason(rig, fields, reason):
    rig.enter(type="breakout", price=101, **fields)
    rig.quote("105")
    assert (rig.position, rig.account.orders, rig.orders[-1].cancel_reason) == (None, {}, reason)


def test_a_waiting_entry_expires(rig):
    rig.enter(price=99, expires_in_ms=5000)
    rig.wait(4000)
    assert rig.account.orders_in(COIN)
    rig.wait(1000)
    assert rig.orders[-1].cancel_reason == "expired"


def test_an_expired_entry_does_not_fill_even_before_the_clock_ticks(rig):
    rig.enter(price=99, expires_in_ms=5000)
    rig.now_ms += 5000
    rig.quote("98.5")
    assert (rig.position, rig.orders[-1].cancel_reason) == (None, "expired")


@pytest.mark.parametrize(
    ("side", "given", "used"),
    [("buy", ("99.019", "97.011", "104.019"), ("99.01", "97.02", "104.01")),
     ("sell", ("101.011", "103.019", "96.011"), ("101.02", "103.01", "96.02"))],
)  # fmt: skip
def test_prices_round_so_as_not_to_add_risk(rig, side, given, used):
    order = rig.enter(side, size="10.19", price=given[0], stop=given[1], target=given[2]).order
    assert (order.qty, order.price, order.stop, order.target) == (D("10.1"), *map(D, used))


def test_hyperliquids_tick_grows_with_the_price(rig):
    order = rig.enter(size="0.001", stop="9999.55", target="104321.7", market=HYPER).order
    assert (order.stop, order.target) == (D("9999.6"), 104321)


@pytest.mark.parametrize(
    ("unit", "size", "qty"),
    # A coin costs 100.02 and loses 2.14850022 at the stop.
    [("notional", 1000, "9.9"), ("equity_pct", 50, "9.9"), ("risk", 20, "9.3"), ("risk", "21.4850022", "10")],
)
def test_sizes_never_exceed_what_was_asked(rig, unit, size, qty):
    assert rig.enter(size=size, unit=unit).order.qty == D(qty)


def test_a_dry_run_shows_the_fill_and_changes_nothing(rig):
    before = rig.account
    outcome = rig.enter(dry_run=True)
    assert (outcome.position.risk, outcome.seq) == (D("21.4850022"), before.seq)
    rig.quote("90")
    assert rig.account == before


def test_the_least_value_is_the_venues(rig):
    refusal = rig.refusal(entry(size="0.00009", stop=98000, market=HYPER))
    assert (refusal.code, refusal.hint) == ("size_too_small", "smallest qty: 0.0001")
