import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from app.engine.codec import encode
from app.engine.times import DAY_MS, MINUTE_MS, floor_ms, from_rfc3339
from app.venues.common.trading_hours import hour_on_day_ms
from tests.support.cycles import rulebook_with_cycle
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World, running_league
from tests.support.inprocess.world import START
from tests.support.server import accepted, refused, wait_for


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with World("2026-03-04T15:39:02Z") as world, Exchange(world=world) as exchange:
        at_ms = floor_ms(world.now_ms(), MINUTE_MS)
        exchange.set_candle("bybit", "BTCUSDT", at_ms - MINUTE_MS, "100000", "100900", "99900", "100700", "7")
        exchange.set_candle("bybit", "BTCUSDT", at_ms, "100700", "120000", "100700", "120000", "9")
        exchange.fail_rest("bybit", 500, "broken", only="kline?category=linear&symbol=ADAUSDT")
        with InProcessServer(tmp_path_factory.mktemp("league"), exchange, snapshots=True) as server:
            yield server, exchange, at_ms


def get(server, **params):
    return server.http.get("/api/snapshot", params=params)


def test_every_market_has_a_scorecard_from_closed_bars(league):
    server, _, at_ms = league
    snapshot = accepted(get(server))
    assert (from_rfc3339(snapshot["at"]), from_rfc3339(snapshot["next_at"])) == (at_ms, at_ms + 3 * MINUTE_MS)
    cards = {(card["venue"], card["symbol"]): card for card in snapshot["scorecards"]}
    assert cards.keys() == {
        (each["venue"], each["symbol"]) for each in server.http.get("/api/markets").json()["markets"]
    }
    assert cards["bybit", "BTCUSDT"]["price"] == "100700"
    assert from_rfc3339(cards["bybit", "BTCUSDT"]["signals_at"]) == at_ms - 39 * MINUTE_MS
    assert snapshot["details"] == []
    assert snapshot["market_state"]["state"] is None
    assert "LEAGUE_YAHOO_REST" in snapshot["market_state"]["reason"]


def test_named_markets_come_with_their_bars(league):
    server, _, at_ms = league
    bitcoin, ether = accepted(get(server, symbols="btc/usdt:usdt, Hyperliquid:eth,BTC"))["details"]
    assert (len(bitcoin["minute_bars"]), len(bitcoin["hourly_bars"])) == (500, 100)
    last = bitcoin["minute_bars"][-1]
    assert (from_rfc3339(last["time"]), last["high"], last["volume"]) == (at_ms - MINUTE_MS, "100900", "7")
    assert (ether["venue"], ether["symbol"]) == ("hyperliquid", "ETH")
    (few,) = accepted(get(server, symbols="BTC", minute_bars=2, hourly_bars=0))["details"]
    assert (few["minute_bars"], few["hourly_bars"]) == (bitcoin["minute_bars"][-2:], [])
    assert {card["venue"] for card in accepted(get(server, venue="hyperliquid"))["scorecards"]} == {"hyperliquid"}


def test_signals_can_be_had_on_other_bars(league):
    server, _, at_ms = league
    by_minute = accepted(get(server, symbols="BTC", interval="1m"))
    assert by_minute["id"] == accepted(get(server))["id"]
    # From a flat 100000.05 to 100700, the only move there has been.
    assert (by_minute["scorecards"][0]["change_pct"], by_minute["scorecards"][0]["rsi"]) == (0.7, 100)
    (card,) = accepted(get(server, symbols="BTC", interval="5m"))["scorecards"]
    assert (from_rfc3339(card["signals_at"]), card["change_pct"]) == (at_ms - 4 * MINUTE_MS, 0)


def test_a_market_without_bars_has_its_reason_and_holds_nothing_up(league):
    snapshot = accepted(get(league[0], symbols="ADA,BTC"))
    assert [card["price"] for card in snapshot["scorecards"]] == [None, "100700"]
    (gap,) = snapshot["incomplete"]
    assert gap["markets"] == ["bybit:ADAUSDT"]
    assert "HTTP 500" in gap["reason"]


def test_bad_requests_name_their_cause(league):
    server = league[0]
    assert refused(get(server, symbols="MOON"), 422, "unknown_market")["message"].startswith("'MOON'")
    assert refused(get(server, symbols=",".join("ABCDEFGHIJK")), 422, "invalid_request")["field"] == "symbols"
    assert refused(get(server, interval="1d"), 422, "invalid_request")["field"] == "interval"
    refused(get(server, id="gone"), 404, "not_found")


def test_a_restart_serves_the_same_bytes(tmp_path, world, exchange, store_url):
    at_ms = floor_ms(world.now_ms(), MINUTE_MS)
    env = {"LEAGUE_DATABASE_URL": store_url, "LEAGUE_VENUES": "bybit"}
    with InProcessServer(tmp_path, exchange, env, snapshots=True) as server:
        before = get(server, symbols="BTC")
        exchange.set_candle("bybit", "BTCUSDT", at_ms - MINUTE_MS, "1", "1", "1", "1")
        server.restart()
        assert get(server, symbols="BTC").content == before.content
        assert get(server, symbols="BTC", id=accepted(before)["id"]).content == before.content


class Yahoo(BaseHTTPRequestHandler):
    """Forty days of SPY, rising evenly."""

    def do_GET(self):
        closes_s = [hour_on_day_ms(from_rfc3339(START) - days * DAY_MS) // 1000 for days in range(40, 0, -1)]
        starts_s = [close_s - 1800 - 3600 * hours for close_s in closes_s for hours in range(6, -1, -1)]
        prices = [400 + number for number in range(len(starts_s))]
        quote = {
            "open": prices,
            "high": [each + 1 for each in prices],
            "low": prices,
            "close": prices,
            "volume": prices,
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(encode({"chart": {"result": [{"timestamp": starts_s, "indicators": {"quote": [quote]}}]}}))

    def log_message(self, *_):
        pass


def test_each_cycle_has_a_new_snapshot_with_the_market_state(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Yahoo) as yahoo:
        threading.Thread(target=yahoo.serve_forever, args=(0.02,), daemon=True).start()
        env = {"LEAGUE_VENUES": "bybit", "LEAGUE_YAHOO_REST": f"http://127.0.0.1:{yahoo.server_port}"}
        with running_league(tmp_path, env, rulebook=rulebook_with_cycle(tmp_path, 2000), snapshots=True) as server:
            first = wait_for(lambda: (reply := get(server).json()).get("market_state", {}).get("state") and reply)
            later = wait_for(lambda: (reply := get(server).json()).get("at", "") >= first["next_at"] and reply)
            assert accepted(get(server, id=first["id"])) == first
        yahoo.shutdown()
    assert later["id"] != first["id"]
    assert (later["market_state"]["state"], later["market_state"]["spy_close"]) == ("BULL_NORMAL", "679")
