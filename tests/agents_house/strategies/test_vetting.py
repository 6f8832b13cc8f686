from decimal import Decimal as D
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from agents_house.strategies.actions import Action, Held, Portfolio, Waiting, find_market, reverse
from agents_house.strategies.vetting import Guardrails, vet

BTC, ETH, SOL = "bybit:BTCUSDT", "bybit:ETHUSDT", "bybit:SOLUSDT"
PRICES = {BTC: D(100), ETH: D(10), SOL: D(1), "hyperliquid:kPEPE": D(2)}
# Long $500 of ETH, with room for $1,500 and two positions more.
PORTFOLIO = Portfolio(D(1000), {ETH: Held("pos_1_2", "long", D(50), D(9), D(8), 0)}, D(1500), 2)
LONG = Action("open_long", "btc", 0.8, D("0.5"), D(95), D(110), "momentum", "Rising.")


def causes(*actions, portfolio=PORTFOLIO, **guardrails):
    return [rejection.cause for rejection in vet(actions, portfolio, PRICES, Guardrails(**guardrails)).rejected]


@pytest.mark.parametrize("written", ["btc", "BTC/USD", "kraken:BTC/USD", "KRAKEN:BTCUSD"])
def test_a_dollar_market_is_found_by_its_coin_or_its_pair(written):
    assert find_market(written, ["kraken:ETH/USD", "kraken:BTC/USD"]) == "kraken:BTC/USD"


def test_a_contests_portfolio_is_valued_at_the_cycles_prices_however_the_market_has_moved():
    short = SimpleNamespace(id="p", venue="bybit", symbol="BTCUSDT", side="short", qty=D(2), entry_price=D(100))
    short.stop, short.opened_at, short.open_pnl, short.target = D(120), "2025-01-01T00:00:00Z", D(-14), None
    limits = SimpleNamespace(leverage=D(0), positions=1)
    account = SimpleNamespace(equity=D(986), positions=[short], orders=[], limits=limits)
    assert (Portfolio.of(account).equity, Portfolio.of(account, {BTC: D(97)}).equity) == (986, 1006)


def test_all_of_an_account_without_leverage_can_move_to_another_market():
    # Cash of 10 and ETH worth 989.999999996, which the league shows as an equity of 1000.
    held = {ETH: Held("pos_1_2", "long", D("98.9999999996"), D(9), D(8), 0)}
    portfolio, close = Portfolio(D(1000), held, D(10), 7), Action("close", ETH)
    assert causes(close, replace(LONG, size=D(1)), portfolio=portfolio) == []
    assert "has room for $1000.00" in causes(close, replace(LONG, size=D("1.00001")), portfolio=portfolio)[0]


def test_a_sound_decision_passes_with_exact_markets_and_closes_first():
    vetted = vet([LONG, Action("hold"), Action("close", "ETH/USDT")], PORTFOLIO, PRICES, Guardrails())
    assert vetted.accepted == [Action("close", ETH), replace(LONG, market=BTC), Action("hold")]
    assert vetted.rejected == []


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"market": "MOON"}, "no market 'MOON'"),
        ({"market": "PEPE"}, "no market"),
        ({"market": ""}, "no market"),
        ({"market": "ETH"}, "already a long"),
        ({"confidence": 0.59}, "confidence"),
        ({"confidence": 80}, "confidence"),
        ({"confidence": float("nan")}, "confidence"),
        ({"size": None}, "size"),
        ({"size": D(-1)}, "size"),
        ({"size": D("NaN")}, "size"),
        ({"size": D("1.51")}, "room for $1500.00"),
        ({"size": D("1e999999")}, "room for"),
        ({"stop": None}, "needs a stop"),
        ({"stop": D(100)}, "stop"),
        ({"stop": D(0)}, "stop"),
        ({"stop": D("NaN")}, "stop"),
        ({"target": D(99)}, "target"),
        ({"kind": "open_short", "target": None}, "must be above the price"),
        ({"kind": "add"}, "no position"),
        ({"kind": "close"}, "no position"),
    ],
)
def test_an_unsound_action_is_rejected_with_its_cause(changes, cause):
    (found,) = causes(replace(LONG, **changes))
    assert cause in found


def test_limits_count_what_the_decision_has_already_done():
    sol = Action("open_short", SOL, size=D(1), stop=D(2))
    big = replace(LONG, size=D(1))
    assert "room for $500.00" in causes(big, sol)[0]
    assert causes(big, sol, Action("close", ETH)) == []
    assert "another position" in causes(LONG, sol, portfolio=replace(PORTFOLIO, position_room=1))[0]
    assert "already" in causes(LONG, LONG)[0]
    assert "no position" in causes(Action("close", ETH), Action("close", ETH))[0]


def test_the_optional_guardrails():
    flip = [Action("close", ETH), Action("open_short", ETH, size=D("0.1"), stop=D(11))]
    assert causes(*flip) == causes(LONG, *flip) == []
    assert "reopened" in causes(*flip, no_reopening=True)[0]
    assert "Only one" in causes(LONG, *flip, one_new_position=True)[0]
    assert "worth $700.00" in causes(Action("add", ETH, size=D("0.2")), max_size=D("0.6"))[0]


def test_closing_needs_neither_confidence_nor_a_price():
    assert vet([Action("close", "ETH", 0)], PORTFOLIO, {}, Guardrails()).accepted == [Action("close", ETH, 0)]


def test_the_reverse_mirrors_entries_and_nothing_else():
    others = [Action("add", ETH, size=D(1), stop=D(9)), Action("close", ETH), Action("hold")]
    mirrored = replace(LONG, kind="open_short", stop=D(105), target=D(90))
    assert reverse([LONG, *others], PRICES) == [mirrored, *others]
    assert reverse([mirrored], PRICES) == [LONG]


def test_a_mirrored_level_below_zero_does_not_pass():
    assert "target" in causes(*reverse([replace(LONG, target=D(250))], PRICES))[0]


def test_markets_are_found_in_any_case():
    assert find_market(" KPEPE ", PRICES) == find_market("Hyperliquid:kpepe", PRICES) == "hyperliquid:kPEPE"


WAITING = replace(PORTFOLIO, waiting=(Waiting("ord_1_3", SOL, "long", D(100), D("0.9"), D("0.8")),))


@pytest.mark.parametrize(
    ("action", "parts", "cause"),
    [
        (Action("close", ETH, size=D("0.25")), [("close", {"fraction": D("0.5")})], None),
        # It was opened with 0.45, and has gained since.
        (Action("close", ETH, size=D("0.45")), [("close", {})], None),
        (Action("close", ETH, qty=D(60), stop=D(9)), [("close", {})], "no use for stop"),
        (Action("close", ETH, qty=D(9), stop=D(9)), [("close", {"qty": 9}), ("amend", {"stop": 9})], None),
        (Action("close", ETH, fraction=D(2)), [], "at most 1"),
        (Action("close_all"), [("close", {}), ("cancel", {"order_id": "ord_1_3"})], None),
        (Action("hold", ETH, stop=D(8)), [("hold", {})], None),
        (Action("hold", ETH, stop=D(9), target=D(5)), [("amend", {"stop": 9})], "target is '5'"),
        (Action("hold", ETH, size=D(1)), [("hold", {})], "no use for size"),
        (Action("hold", BTC, stop=D(90)), [], "no position"),
        (Action("amend", ETH), [], "nothing to change"),
        (Action("amend", SOL, price=D("0.85")), [("amend", {"price": D("0.85"), "order_id": "ord_1_3"})], None),
        (Action("add", ETH, risk=D(5), trail_pct=D(1)), [("add", {"risk": 5}), ("amend", {"trail_pct": 1})], None),
        (Action("cancel", BTC), [], "No order is waiting"),
        (Action("cancel", order_id="ord_9"), [], "No order 'ord_9'"),
        (Action("alert", BTC, price=D(90)), [("alert", {"below": 90})], None),
        (Action("open_long", BTC, qty=D(1), stop=D(95), type="limit"), [], "limit order needs a price"),
        (Action("open_long", BTC, qty=D(1), stop=D(95), price=D(94)), [], "below the price, 94"),
        (Action("open_long", BTC, qty=D(1), size=D(1), stop=D(95)), [], "has size and qty"),
        (Action("open_long", BTC, risk=D(20), stop_pct=D(1)), [], "room for $1500.00"),
        (Action("open_long", BTC, qty=D(1), stop=D(90), price=D(94), oco="ETH"), [], "names no waiting entry"),
        (
            Action("open_long", BTC, qty=D(1), risk=D(9), stop=D(95)),
            [("open_long", {"qty": 1, "stop": 95})],
            "for risk",
        ),
    ],
)
def test_each_term_is_carried_out_or_named(action, parts, cause):
    vetted = vet([action], WAITING, PRICES, Guardrails())
    assert [(each.kind, each.terms) for each in vetted.accepted] == parts
    assert [cause in each.cause for each in vetted.rejected] == [True] * bool(cause)


def test_a_long_and_a_short_at_the_market_cancel_each_other_and_nothing_else():
    short = replace(LONG, kind="open_short", stop=D(105), target=None)
    vetted = vet([LONG, short, Action("close", ETH)], PORTFOLIO, PRICES, Guardrails())
    assert (vetted.accepted, len(vetted.rejected)) == ([Action("close", ETH)], 2)


def test_a_reversal_counts_as_reopening():
    turn = Action("open_short", ETH, size=D("1.9"), stop=D(11), reverse=True)
    assert causes(turn, portfolio=replace(PORTFOLIO, position_room=0)) == []
    assert "reopened" in causes(turn, no_reopening=True)[0]
