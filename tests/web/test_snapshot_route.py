from datetime import datetime

import pytest

from app.engine.times import HOUR_MS, MINUTE_MS, to_ms
from tests.support.exchange import Exchange
from tests.support.server import Server, accepted, refused


def ms(text):
    return to_ms(datetime.fromisoformat(text))


def start_of_a_cycle(exchange):
    """Moves the clock to just after 39 minutes past an hour, so that no cycle ends during the tests."""
    exchange.shift_clock(-(exchange.now_ms() - 39 * MINUTE_MS - 2000) % HOUR_MS)
    return exchange.now_ms() // MINUTE_MS * MINUTE_MS


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with Exchange() as exchange:
        at_ms = start_of_a_cycle(exchange)
        exchange.set_candle("bybit", "BTCUSDT", at_ms - MINUTE_MS, "100000", "100900", "99900", "100700", "7")
        exchange.set_candle("bybit", "BTCUSDT", at_ms, "100700", "120000", "100700", "120000", "9")
        exchange.fail_rest("bybit", 500, "broken", only="kline?category=linear&symbol=ADAUSDT")
        with Server(tmp_path_factory.mktemp("league"), exchange.env) as server:
            yield server, exchange, at_ms


def get(server, **params):
    return server.http.get("/api/snapshot", params=params)


def test_every_market_has_a_scorecard_from_closed_bars(league):
    server, _, at_ms = league
    snapshot = accepted(get(server))
    assert (ms(snapshot["at"]), ms(snapshot["next_at"])) == (at_ms, at_ms + 3 * MINUTE_MS)
    cards = {(card["venue"], card["symbol"]): card for card in snapshot["scorecards"]}
    assert cards.keys() == {
        (each["venue"], each["symbol"]) for each in server.http.get("/api/markets").json()["markets"]
    }
    assert cards["bybit", "BTCUSDT"]["price"] == "100700"
    assert ms(cards["bybit", "BTCUSDT"]["signals_at"]) == at_ms - 39 * MINUTE_MS
    assert snapshot["details"] == []
    assert snapshot["market_state"]["state"] is None
    assert "LEAGUE_YAHOO_REST" in snapshot["market_state"]["reason"]


def test_named_markets_come_with_their_bars(league):
    server, _, at_ms = league
    bitcoin, ether = accepted(get(server, symbols="btc/usdt:usdt, Hyperliquid:eth,BTC"))["details"]
    assert (len(bitcoin["minute_bars"]), len(bitcoin["hourly_bars"])) == (500, 100)
    last = bitcoin["minute_bars"][-1]
    assert (ms(last["time"]), last["high"], last["volume"]) == (at_ms - MINUTE_MS, "100900", "7")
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
    assert (ms(card["signals_at"]), card["change_pct"]) == (at_ms - 4 * MINUTE_MS, 0)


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


def test_a_restart_serves_the_same_bytes(tmp_path, exchange, database_url):
    at_ms = start_of_a_cycle(exchange)
    env = exchange.env | {"LEAGUE_DATABASE_URL": database_url, "LEAGUE_VENUES": "bybit"}
    with Server(tmp_path, env) as server:
        before = get(server, symbols="BTC")
        exchange.set_candle("bybit", "BTCUSDT", at_ms - MINUTE_MS, "1", "1", "1", "1")
        server.restart()
        assert get(server, symbols="BTC").content == before.content
        assert get(server, symbols="BTC", id=accepted(before)["id"]).content == before.content
