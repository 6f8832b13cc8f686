"""Trade plans through the API. The figures are worked out by hand from the rules."""

import json
import re
from decimal import Decimal as D

import pytest

from tests.support.inprocess import running_league
from tests.support.mcp_calls import tool_reply
from tests.support.server import accepted, refused


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("plans")) as server:
        yield server


@pytest.fixture
def trader(league):
    for venue, symbol in (("bybit", "BTCUSDT"), ("hyperliquid", "BTC")):
        league.exchange.quote(venue, symbol, "100000", "100000.1" if venue == "bybit" else "100001")
    league.world.advance(0.3)
    return league.join()


def btc(server, bid):
    server.exchange.quote("bybit", "BTCUSDT", bid, str(D(bid) + D("0.1")))
    server.world.advance(0.3)


def held(trader):
    (position,) = trader.me()["positions"]
    return position


def test_a_ladder_with_break_even(league, trader):
    position = trader.enter(targets=[102000, 104000], breakeven_at=102000, why="Range break", strategy="swing")[
        "position"
    ]
    assert (position["risk"], position["target"], position["target_qtys"]) == ("21.48600295", "104000", ["0.005", None])
    btc(league, "102000.1")
    position = held(trader)
    shown = {"qty": "0.005", "stop": "100020.2", "targets": ["104000"], "breakeven_at": None, "mark": "102000.15"}
    assert position.items() >= (shown | {"why": "Range break", "strategy": "swing"}).items()
    assert position["open_r"] == pytest.approx((102000.15 - 100020.10002) * 0.005 / 21.48600295)
    btc(league, "100020.2")
    assert [order["fill"]["price"] for order in trader.orders()] == ["100000.19596", "102000", "100020.10002"]
    assert trader.finished_trade()["pnl"] == "8.87286851"


def test_a_trail_over_mcp(league, trader):
    order = {"symbol": "bybit:BTCUSDT", "side": "buy", "qty": 0.01, "stop": 98000, "trail_pct": 1}
    assert tool_reply(league, "place_order", trader.headers, **order)["position"]["stop"] == "99000"
    for bid in ("103000", "102000"):
        btc(league, bid)
        assert (held(trader)["stop"], held(trader)["trail_best"], trader.me()["head"]["seq"]) == ("101970", "103000", 2)
    btc(league, "101970")
    trade = trader.finished_trade()
    assert (trade["exit_price"], trade["pnl"], trade["exit_reason"]) == ("101949.606", "18.18422642", "stop")
    assert trader.orders()[0]["fill"]["best"] == "103000"


def test_a_crash_never_loosens_a_trailing_stop_that_was_shown(any_server, exchange):
    trader = any_server.join()
    trader.enter(trail_pct=1)
    for bid, stop in (("103000", "101970"), ("104000", "102960")):
        btc(any_server, bid)
        btc(any_server, "102990")
        assert held(trader)["stop"] == stop
        for _ in range(2):
            any_server.kill()
            any_server.start()
            assert held(trader)["stop"] == stop
            any_server.world.advance(3)
    btc(any_server, "102960")
    assert trader.finished_trade()["exit_price"] == "102939.408"


@pytest.mark.parametrize(
    ("fields", "code", "field", "hint"),
    [
        ({"targets": [102000, 99000]}, "target_wrong_side", "targets", "above 100020.10002"),
        (
            {"targets": [102000, 104000], "target_fractions": [0.7, 0.5]},
            "invalid_request",
            "target_fractions",
            "most 1",
        ),
        ({"targets": [102000, 104000], "target_fractions": [0.05, 0.5]}, "size_too_small", "target_fractions", "0.1"),
        ({"targets": [102000, 104000], "qty": "0.001"}, "size_too_small", "targets", "0.002"),
        ({"targets": [102000, 104000], "target_fractions": [1]}, "invalid_request", "target_fractions", "for each"),
        ({"target_fractions": [1]}, "invalid_request", "target_fractions", "Give targets"),
        ({"targets": [101000, 102000, 103000, 104000, 105000]}, "invalid_request", "targets", "at most 4"),
        ({"targets": [102000, "102000.01"]}, "invalid_request", "targets", "once"),
        ({"targets": [102000], "target": 104000}, "invalid_request", "targets", "targets or target"),
        ({"targets": "102,000"}, "invalid_request", "targets", "prices"),
        ({"targets": [[102000]]}, "invalid_request", "targets", "prices"),
        ({"targets": [102000, 0]}, "invalid_request", "targets", "prices"),
        ({"breakeven_at": 100010}, "invalid_request", "breakeven_at", "above 100020.2"),
        ({"breakeven_at": 105000, "target": 104000}, "invalid_request", "breakeven_at", "and 104000"),
        ({"trail_from": 102000}, "invalid_request", "trail_from", "trail_pct"),
        ({"trail_from": 99000, "trail_pct": 1}, "invalid_request", "trail_from", "above 100000"),
        ({"trail_pct": "0.00001"}, "invalid_request", "trail_pct", "from 0.0001"),
        ({"trail_pct": 100}, "invalid_request", "trail_pct", "below 100"),
        ({"stop_pct": 2}, "invalid_request", "stop_pct", "stop or stop_pct"),
        ({"clear_trail": True}, "invalid_request", "clear_trail", "fields are"),
        ({"reverse": True}, "invalid_request", "reverse", "Leave out"),
        ({"reverse": True, "price": 99000}, "invalid_request", "reverse", "price or reverse"),
        ({"oco": "ord_1_2"}, "invalid_request", "oco", "price"),
        ({"oco": "ord_1_2", "price": 99000}, "invalid_request", "oco", "no entry waiting"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused_whole(league, refusee, fields, code, field, hint):
    btc(league, "100000")
    error = refused(refusee.order(**fields), 422, code)
    assert (error["field"], hint in error["hint"], refusee.me()["head"]["seq"]) == (field, True, 1), error


@pytest.fixture(scope="module")
def refusee(league):
    return league.join()


def test_released_fields_that_do_nothing_get_a_notice(trader):
    notice = trader.enter(expires_in=60, max_risk=5)["notice"]
    assert ("expires_in did nothing" in notice, "max_risk did nothing" in notice) == (True, True)
    assert "clear_target did nothing" in accepted(trader.patch("/api/positions/BTC", clear_target=True))["notice"]
    assert refused(trader.post("/api/positions/BTC/add", qty=1, expires_in=60), 422, "invalid_request")["hint"]


def test_a_max_risk_that_does_nothing_gets_a_notice_on_a_waiting_entry_too(trader):
    waiting = trader.enter(price=99000, max_risk=5)
    path = f"/api/orders/{waiting['order']['id']}"
    notices = [waiting["notice"], *(accepted(trader.patch(path, max_risk=each))["notice"] for each in (6, 60))]
    assert ["max_risk did nothing" in (each or "") for each in notices] == [True, True, False]


def test_an_amend_says_what_the_plan_keeps_from_happening(trader):
    def amended(**fields):
        reply = accepted(trader.patch("/api/positions/BTC", **fields))
        return reply["position"]["stop"], reply["notice"] or ""

    trader.enter(trail_pct=1, max_hold=3600)
    stop, notice = amended(stop=98100, trail_pct="1.5")
    assert (stop, "The trail holds the stop at 98500" in notice) == ("98500", True)
    stop, notice = amended(stop=99500, trail_pct=0, max_hold=0, breakeven_at=0)
    assert (stop, re.findall(r"clear_\w+", notice)) == ("99500", ["clear_trail", "clear_max_hold"])
    assert amended(stop=99600) == ("99600", "")


def test_shares_alone_change_the_targets_that_are_open(trader):
    trader.enter(targets=[102000, 104000])
    position = accepted(trader.patch("/api/positions/BTC", target_fractions=[0.2, 0.3]))["position"]
    assert (position["targets"], position["target_qtys"]) == (["102000", "104000"], ["0.002", "0.003"])


def test_every_command_has_a_dry_run_with_risk_and_fee(trader):
    def preview(reply):
        reply = accepted(reply)
        assert reply["dry_run"]
        return reply["risk"], reply["fee"], reply["loss_at_stop"]

    # 0.01 x 99000 x 0.02% = 0.198, and then 0.01 x (99000 - 97980.4) + 0.01 x 97980.4 x 0.055%.
    assert preview(trader.order(price=99000, dry_run=True)) == ("10.9328922", "0.198", "10.9328922")
    assert preview(trader.order(dry_run=True, max_risk=60)) == ("60", "0.55011055", "21.48600295")
    trader.enter(max_risk=60)
    order = trader.enter(venue="hyperliquid", price=99000)["order"]
    before = trader.me()
    add = trader.post("/api/positions/BTCUSDT/add", qty="0.01", price=99000, dry_run=True, client_order_id="x")
    assert preview(add) == ("60", "0.198", str(D("21.48600295") + D("10.9328922")))
    # At 99000: 0.01 x (100020.10002 - 98980.2), and both fees.
    assert preview(trader.patch("/api/positions/BTC", stop=99000, dry_run=True)) == ("60", "0", "11.49350185")
    assert preview(trader.post("/api/positions/BTC/close", dry_run=True)) == ("60", "0.54989", "0")
    assert preview(trader.post("/api/close_all", dry_run=True)) == ("60", "0.54989", "0")
    assert preview(trader.patch(f"/api/orders/{order['id']}", qty="0.02", dry_run=True))[1] == "0.297"
    assert preview(trader.delete(f"/api/orders/{order['id']}", dry_run=True)) == ("0", "0", "0")
    assert trader.me() == before


def test_a_symbol_names_a_position(league, trader):
    first = trader.enter()["position"]
    closed = accepted(trader.post("/api/positions/btc/close", client_order_id="once"))
    assert closed["trade"]["id"] == first["id"]
    assert refused(trader.post("/api/positions/BTC/close"), 409, "position_closed")["trade"]["id"] == first["id"]
    refused(trader.post("/api/positions/ETH/close"), 404, "not_found")
    trader.enter(venue="hyperliquid")
    assert accepted(trader.patch("/api/positions/BTC", stop=99000))["position"]["venue"] == "hyperliquid"
    trader.enter()
    assert accepted(trader.post("/api/positions/btc/close", client_order_id="once")) == closed | {"replayed": True}
    error = refused(trader.post("/api/positions/BTC/close"), 422, "invalid_request")
    assert error["hint"] == "one of: bybit:BTCUSDT, hyperliquid:BTC"
    assert accepted(trader.post("/api/positions/BTCUSDT/close"))["trade"]["venue"] == "bybit"
    assert tool_reply(league, "close_position", trader.headers, symbol="hyperliquid:BTC")["trade"]["symbol"] == "BTC"


def test_an_amended_order_keeps_its_id_and_its_reason(league, trader):
    order = trader.enter(price=99000, targets="[101000, 102000]", why="Retest")["order"]
    path = f"/api/orders/{order['id']}"
    refused(trader.patch(path, price=97000), 422, "stop_wrong_side")
    refused(trader.patch(path), 422, "invalid_request")
    assert trader.me()["orders"] == [order]
    amended = accepted(trader.patch(path, price=99500, qty="0.02", trail_pct=1, why="Closer"))["order"]
    assert (amended["id"], amended["why"], amended["target_qtys"]) == (order["id"], "Retest", ["0.01", None])
    assert trader.orders() == [amended]
    event = accepted(trader.get("/api/events"))["events"][-1]
    assert (event["type"], event["data"]["order"], event["data"]["why"]) == ("order.amended", amended, "Closer")
    btc(league, "99400")
    assert (held(trader)["entry_price"], held(trader)["stop"]) == ("99500", "98406")
    assert refused(trader.patch(path, price=99000), 409, "order_not_waiting")["order"]["status"] == "filled"


def test_an_alert_fires_once_as_an_event_and_is_private_until_then(league, trader):
    alert = accepted(trader.post("/api/alerts", symbol="BTC", above=101000, why="Look again", client_order_id="a"))[
        "alert"
    ]
    assert accepted(trader.post("/api/alerts", symbol="BTC", above=101000, why="Look again", client_order_id="a"))[
        "replayed"
    ]
    other = accepted(trader.post("/api/alerts", symbol="hyperliquid:BTC", below=90000))["alert"]
    refused(trader.post("/api/alerts", symbol="BTC", above=101000, below=99000), 422, "invalid_request")
    assert (
        "100000.05" in refused(trader.post("/api/alerts", symbol="BTC", below=101000), 422, "invalid_request")["hint"]
    )
    assert (accepted(trader.get("/api/alerts"))["alerts"], trader.me()["head"]["seq"]) == ([other, alert], 1)
    assert accepted(trader.delete(f"/api/alerts/{other['id']}"))["alert"] == other
    for bid in ("101000", "100000", "102000"):
        btc(league, bid)
    (event,) = accepted(trader.get("/api/events", after=1))["events"]
    assert (event["type"], event["data"]) == (
        "alert.triggered",
        {"alert": alert, "price": "101000.05", "recovered": False},
    )
    assert accepted(trader.get("/api/alerts"))["alerts"] == []
    refused(trader.delete(f"/api/alerts/{alert['id']}"), 404, "not_found")


def test_close_all_names_what_a_silent_market_kept_open(server, exchange):
    trader = server.join()
    trader.enter(max_risk=60)
    accepted(trader.post("/api/positions/BTC/add", qty="0.01", price=99000))
    trader.enter(symbol="SOL", qty=1, price=97, stop=90)
    kept = trader.enter(venue="hyperliquid")["position"]
    exchange.freeze("hyperliquid")
    reply = accepted(trader.post("/api/close_all", why="Going flat", client_order_id="flat"))
    assert [(each["symbol"], each["exit_why"]) for each in reply["trades"]] == [("BTCUSDT", "Going flat")]
    assert sorted(each["intent"] for each in reply["cancelled"]) == ["add", "entry"]
    assert [(each["id"], each["code"]) for each in reply["left"]] == [(kept["id"], "stale_price")]
    trader.enter()
    assert accepted(trader.post("/api/close_all", why="Going flat", client_order_id="flat")) == reply | {
        "replayed": True
    }
    assert len(trader.me()["positions"]) == 2


def test_the_brief_tells_what_happened_since(league, trader):
    trader.enter(targets=[102000, 104000], trail_pct=3, why="Range break")
    accepted(trader.post("/api/journal", text="Do not chase.", private=True))
    seq = accepted(trader.get("/api/brief"))["last_seq"]
    btc(league, "102000.1")
    brief = tool_reply(league, "get_brief", trader.headers, after=seq)
    (position,) = brief["positions"]
    assert (
        position.items() >= {"stop": "98940.1", "targets": ["104000"], "trail_pct": "3", "why": "Range break"}.items()
    )
    assert [each["text"] for each in brief["events"]] == ["bybit:BTCUSDT target exit: sell 0.005 at 102000"]
    assert ([each["text"] for each in brief["notes"]], brief["last_seq"], brief["omitted"]) == (
        ["Do not chase."],
        3,
        {},
    )
    assert (brief["account"]["equity"], brief["notice"]) == (trader.me()["equity"], None)
    refused(trader.get("/api/brief", after=4), 422, "invalid_request")


def test_the_brief_of_a_full_account_is_under_6000_characters(server, exchange):
    trader, text = server.join("N" * 40), '\u4e2d"\U0001f680' * 333
    coins = [
        each for each in accepted(trader.get("/api/markets", venue="bybit"))["markets"] if float(each["bid"]) < 5000
    ]
    for market in coins[:8]:
        symbol, bid = market["symbol"], float(market["bid"])
        levels = {"targets": [bid * (1.1 + step / 7) for step in range(4)], "breakeven_at": bid * 1.05}
        levels |= {"trail_pct": 1 / 3, "trail_from": bid * 1.07, "max_hold": 86_400.5, "stop": bid * 0.9}
        trader.enter(symbol=symbol, notional=300, max_risk=50, why=text, strategy="s" * 64, **levels)
        accepted(trader.post(f"/api/positions/{symbol}/add", notional=50, price=bid * 0.95, why=text))
        accepted(trader.post("/api/alerts", symbol=symbol, above=bid * 2, why=text))
    for _ in range(3):
        accepted(trader.post("/api/journal", text=text))
    reply = trader.get("/api/brief")
    brief = reply.json()
    assert len(json.dumps(brief, ensure_ascii=False)) < 6000
    assert (len(brief["positions"]), len(brief["notes"]) > 0) == (8, True)
    for name, count in {"orders": 8, "alerts": 8, "notes": 3, "events": brief["last_seq"]}.items():
        assert len(brief[name]) + brief["omitted"].get(name, 0) == count
    assert server.run_here("admin", "notice", "\u4e2d" * 300).returncode == 0
    brief = trader.get("/api/brief").json()
    assert (len(brief["positions"]), len(json.dumps(brief, ensure_ascii=False)) < 6000) == (8, True)
