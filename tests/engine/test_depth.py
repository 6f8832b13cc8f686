"""Fills that walk the book. The coin is quoted 99.99 / 100, with a slippage of 0.02% and a taker fee of 0.055%."""

import random
from decimal import Decimal
from functools import partial

import pytest
from msgspec.structs import replace

from app.engine.prices import BookSide
from app.rulebooks import load_rulebook
from tests.support.ledgers import as_lines, entries_in, rehashed, verify
from tests.support.random_league import TICK, RandomLeague
from tests.support.rig import COIN, Rig, entry, number, plan

ASKS = [(100, 5), ("100.1", 5), ("100.5", 10)]
BIDS = [("99.99", 4), ("99.9", 4), (99, 2)]


def levels(*pairs):
    return tuple((number(price), number(size)) for price, size in pairs)


def show(rig, bids=BIDS, asks=ASKS, age_ms=0):
    at_ms = rig.now_ms - age_ms
    rig.engine.state.markets[COIN].read_book = lambda sign, since_ms: (
        BookSide(at_ms, iter(levels(*(asks if sign > 0 else bids)))) if at_ms >= since_ms else None
    )
    return rig


def verified(tmp_path, text, *options):
    (tmp_path / "ledger").write_text(text)
    return verify(tmp_path / "ledger", *options)


@pytest.fixture
def rig(tmp_path):
    """Whatever a test does, its ledger must verify."""
    yield (rig := show(Rig()))
    checked = verified(tmp_path, rig.ledger())
    assert checked.exit_code == 0, checked.output


@pytest.mark.parametrize(
    ("size", "price", "taken"),
    [
        (5, "100.02", [(100, 5)]),
        # 600.1 / 6 is under the flat price.
        (6, "100.02", [(100, 5), ("100.1", 1)]),
        (7, "100.0285714285715", [(100, 5), ("100.1", 2)]),
        (20, "100.275", ASKS),
    ],
)
def test_a_buy_pays_the_worse_of_the_flat_price_and_the_walk(rig, size, price, taken):
    fill = rig.enter(size=size).order.fill
    assert (fill.price, fill.depth, fill.levels) == (Decimal(price), "book", levels(*taken))


def test_the_risk_and_the_preview_hold_the_walked_price(rig):
    preview = rig.enter(size=10, dry_run=True).preview
    position = rig.enter(size=10).position
    # In at 100.05 and out at 97.9804: 20.696, and fees of 0.550275 and 0.5388922.
    assert preview.risk == preview.loss_at_stop == position.risk == Decimal("21.7851672")
    assert preview.fee == Decimal("0.550275")


@pytest.mark.parametrize(
    ("side", "stop", "unit", "size", "qty"),
    [
        # At the flat price 10.1 would fit.
        ("buy", 98, "risk", "21.79", "10"),
        ("buy", 98, "risk", "21.78", "9.9"),
        ("buy", 98, "notional", "1000.4", "9.9"),
        # Ten sell for 997.56, though for 999.70 at the flat price.
        ("sell", 102, "notional", "997.6", "10"),
    ],
)
def test_a_size_in_dollars_is_the_largest_that_fits_at_its_own_price(rig, side, stop, unit, size, qty):
    assert rig.enter(side, size, stop, unit=unit).order.qty == Decimal(qty)


@pytest.mark.parametrize("unit", ["notional", "risk", "equity_pct"])
def test_an_absurd_size_in_dollars_is_refused_too(rig, unit):
    assert rig.refusal(entry("sell", "1e30", 102, unit=unit)).hint == "largest qty: 10"


def test_more_than_the_book_is_refused_with_the_size_that_passes(rig):
    for order, hint in ((entry(size="20.1"), 20), (entry(size=1e12), 20), (entry(size=11, price="100.2"), 10)):
        refusal = rig.refusal(order)
        assert (refusal.code, refusal.hint) == ("book_too_thin", f"largest qty: {hint}")
    rig.enter(size=1, max_risk=100)
    assert rig.refusal(rig.adding(21)).hint == "largest qty: 20"
    assert rig.do(rig.adding(20)).order.fill.price == Decimal("100.275")


def test_the_hint_is_of_the_tightest_rule(rig):
    # At most 120 may be lost. With fees, 11.7 lose 119.78 and 11.8 lose 120.85.
    refusal = rig.refusal(entry(size=30, stop=90))
    assert (refusal.code, refusal.hint) == ("book_too_thin", "largest qty: 11.7")


def test_an_add_that_fits_only_at_the_flat_price_is_refused(rig):
    rig.enter(size=1, max_risk="23.8")
    assert rig.refusal(rig.adding(10)).code == "risk_budget_exceeded"
    assert show(rig, asks=[(100, 10)]).do(rig.adding(10)).position.qty == 11


def test_a_target_inside_the_walk_is_refused(rig):
    assert rig.refusal(entry(size=20, target="100.2")).code == "target_wrong_side"


def test_a_close_beyond_the_book_pays_the_last_level_and_the_slippage(rig):
    rig.enter(size=20)
    fill = rig.do(rig.closing()).order.fill
    # 997.56 for ten, and 98.9802 each for the rest.
    assert (fill.price, fill.levels) == (Decimal("99.3681"), levels(*BIDS))


@pytest.mark.parametrize(("bids", "price"), [([(98, 5), (97, 50)], "97.5"), ([(99, 100)], "97.9804")])
def test_a_stop_walks_the_book_and_gains_nothing_from_one_that_lags(rig, bids, price):
    rig.enter(size=10)
    show(rig, bids=bids).quote(98)
    assert (rig.trades[0].exit_reason, rig.trades[0].exit_price) == ("stop", Decimal(price))


def test_a_target_walks_nothing_and_a_time_limit_does(rig):
    rig.enter(size=20, plan=plan(["100.6", 105], ["0.5", "0.5"], max_hold_ms=5000))
    rig.quote("100.61")
    assert (rig.orders[-1].fill.price, rig.orders[-1].fill.depth) == (Decimal("100.6"), None)
    rig.wait(5000)
    rig.quote("99.99")
    assert (rig.trades[0].exit_reason, rig.orders[-1].fill.price) == ("time", Decimal("99.756"))


@pytest.mark.parametrize("is_add", [False, True])
@pytest.mark.parametrize(("size", "price", "reason"), [(10, Decimal("101.1"), None), (11, None, "book_too_thin")])
def test_a_breakout_meets_the_book_as_it_triggers(rig, is_add, size, price, reason):
    if is_add:
        rig.enter(size=1, max_risk=100)
    rig.do(rig.adding(size, price=101, type="breakout") if is_add else entry(size=size, price=101, type="breakout"))
    show(rig, asks=[(101, 5), ("101.2", 5)]).quote("100.99")
    order = rig.orders[-1]
    assert (order.fill and order.fill.price, order.cancel_reason) == (price, reason)


def test_a_reversal_does_not_take_a_level_twice(rig):
    rig.enter(size=5)
    assert rig.refusal(entry("sell", 6, 102, reverse=True)).hint == "largest qty: 5"
    assert rig.enter("sell", 5, 102, reverse=True).order.fill.levels == levels(("99.9", 3), (99, 2))


@pytest.mark.parametrize("book", [{"age_ms": 10_001}, {"asks": []}])
def test_without_a_recent_book_any_size_pays_the_flat_figure(rig, book):
    fill = show(rig, **book).enter(size=50).order.fill
    assert (fill.price, fill.depth, fill.levels) == (Decimal("100.02"), "flat", ())


def test_a_bar_walks_nothing(rig):
    rig.enter(size=10)
    show(rig, bids=[(90, 100)], age_ms=-120_000).play((99, 99, 97, 98))
    assert (rig.orders[-1].fill.price, rig.orders[-1].fill.depth) == (Decimal("97.9804"), "flat")


def test_the_first_edition_walks_nothing():
    fill = show(Rig(load_rulebook("open/1"))).enter(size=50).order.fill
    assert (fill.price, fill.depth) == (Decimal("100.02"), None)


@pytest.mark.parametrize(
    ("forged", "words"),
    [
        ({"price": "100.02"}, "its levels give 100.05"),
        ({"price": "100.0500001"}, "its levels give 100.05"),
        ({"levels": [["100", "10"]]}, "should be 100.02"),
        ({"levels": [["100.05", "9"]]}, "less than its size"),
        ({"levels": [["100.05", "11"]]}, "more than its size"),
        ({"levels": [["100.1", "5"], ["100", "5"]]}, "out of order"),
        ({"price": "99", "levels": [["99", "10"]]}, "should be 100.02"),
        ({"levels": [["100", "7.5"], ["100.2", "2.5"]]}, "beyond its limit"),
        ({"levels": []}, "needs its levels"),
        ({"depth": "flat"}, "does not say"),
        ({"book_ms": 1}, "too old"),
    ],
)
def test_a_forged_walk_is_caught(rig, tmp_path, forged, words):
    rig.enter(size=10, price="100.1")
    entries = entries_in(rig.ledger())
    entries[1]["data"]["order"]["fill"] |= forged
    checked = verified(tmp_path, as_lines(rehashed(entries)))
    assert (checked.exit_code, words in checked.output) == (1, True), checked.output


def test_a_walk_under_the_first_edition_is_caught(tmp_path):
    rig = show(Rig(replace(load_rulebook(), version=1)))
    rig.enter(size=10)
    assert "no fill walks the book" in verified(tmp_path, rig.ledger()).output


def test_random_agents_in_thin_books_stay_within_their_risk(tmp_path):
    """The verifier recomputes every price and risk. Some books lag the quote, and there are outages."""
    league = RandomLeague(seed=5)

    def read_book(market, sign, since_ms):
        chance = random.Random(f"{league.now_ms} {sign}")
        best = (market.quote.ask if sign > 0 else market.quote.bid) + TICK * chance.randint(-3, 3)
        depth = [
            (best + sign * TICK * 3 * n, Decimal(chance.randint(1, 200)) / 10) for n in range(chance.randint(0, 12))
        ]
        return BookSide(since_ms, iter(depth))

    for market in league.engine.state.markets.values():
        market.read_book = partial(read_book, market)
    league.play(300, on_bars=False)
    seen = set()
    for text in league.ledgers.values():
        checked = verified(tmp_path, text)
        assert checked.exit_code == 0, checked.output
        orders = [each["data"]["order"] for each in entries_in(text) if each["type"] == "order.filled"]
        seen |= {(each["intent"], each["type"]) for each in orders if each["fill"].get("levels", [])[1:]}
    assert seen >= {("entry", "market"), ("entry", "limit"), ("entry", "breakout"), ("add", "market"), ("exit", "stop")}
