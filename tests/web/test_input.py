"""Input is read as models and people write it, and what cannot be read is refused with the cause."""

import pytest

from tests.support.inprocess import running_league
from tests.support.server import accepted, refused

ORDER = {"symbol": "BTC", "side": "buy", "qty": "0.01", "stop": "98000", "dry_run": True}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("input")) as server:
        yield server


@pytest.fixture(scope="module")
def trader(server):
    return server.join()


def without(*names):
    return {name: value for name, value in ORDER.items() if name not in names}


@pytest.mark.parametrize(
    "fields",
    [
        ORDER | {"qty": 0.01, "stop": 98000},
        ORDER | {"qty": " 1e-2 ", "side": " LONG ", "venue": "Bybit", "type": "Market", "dry_run": "True"},
        ORDER | {"price": 0, "target": "", "notional": 0, "risk": None, "equity_pct": "0", "max_risk": 0, "type": ""},
        ORDER | {"qty": "0.0109", "stop": "97999.91", "expires_in": 0, "client_order_id": 12},
        without("qty", "stop") | {"quantity": "0.01", "stop_loss": "98000", "take_profit": None, "reason": "Because."},
        without("qty", "stop", "symbol") | {"QTY": "0.01", "stopLoss": "98000", " Symbol ": "btc"},
        ORDER | {"stop_loss": 98000.0},
        *(ORDER | {"symbol": name} for name in ("btc", "BTCUSDT", "BTC/USDT", "BTC-PERP", "BTC/USDT:USDT", "btc-usd")),
    ],
)
def test_one_order_in_many_spellings(trader, fields):
    order = accepted(trader.post("/api/orders", **fields))["order"]
    assert [order[name] for name in ("symbol", "side", "qty", "stop", "target")] == [
        "BTCUSDT", "buy", "0.01", "98000", None,
    ]  # fmt: skip


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded", ""])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_whatever_its_content_type(trader, content_type, encoding):
    body = '{"symbol":"BTC","side":"buy","qty":0.01,"stop":98000,"dry_run":true,"why":"Größe"}'.encode(encoding)
    reply = trader.request("POST", "/api/orders", content=body, headers={"Content-Type": content_type})
    assert accepted(reply)["order"]["why"] == "Größe"


@pytest.mark.parametrize(
    "size", ['"NaN"', '"Infinity"', "NaN", "-Infinity", "1e999", "-1", "true", "[1]", "{}", '"1,000"', '"1_0"', '"٣"',
             '"$5"', "9" * 5000, "1e99999999999999999999"]
)  # fmt: skip
def test_a_size_that_is_not_a_number_is_refused_by_name(trader, size):
    body = f'{{"symbol": "BTC", "side": "buy", "stop": 98000, "qty": {size}}}'
    assert refused(trader.request("POST", "/api/orders", content=body), 422, "invalid_request")["field"] == "qty"


@pytest.mark.parametrize(
    ("fields", "code", "field", "said"),
    [
        (ORDER | {"stop": "98,000"}, "invalid_request", "stop", "comma"),
        (ORDER | {"stopp": 1}, "invalid_request", "stopp", "Did you mean stop?"),
        (ORDER | {"time": "2020-01-01T00:00:00Z"}, "invalid_request", "time", "no field"),
        (ORDER | {"stop_loss": 97000}, "invalid_request", "stop", "twice"),
        (ORDER | {"side": "up"}, "invalid_request", "side", "buy, sell"),
        (ORDER | {"type": "market", "price": 99000}, "invalid_request", "price", "limit"),
        (ORDER | {"type": "breakout"}, "invalid_request", "price", "needs a price"),
        (ORDER | {"risk": 20}, "invalid_request", "risk", "exactly one size"),
        (ORDER | {"qty": 0}, "invalid_request", "qty", "exactly one size"),
        (ORDER | {"why": "a\x00b"}, "invalid_request", "why", "U+0000"),
        (ORDER | {"why": "x" * 1001}, "invalid_request", "why", "1000"),
        (without("symbol"), "invalid_request", "symbol", "missing"),
        (without("stop"), "stop_required", "stop", "below 100000"),
        (ORDER | {"stop": 0}, "stop_required", "stop", "below 100000"),
        (ORDER | {"qty": 1e-12}, "size_too_small", "qty", "smallest qty: 0.001"),
        (ORDER | {"qty": 1}, "position_risk_limit", None, "largest qty: 0.055"),
        (ORDER | {"symbol": "THIN"}, "unknown_market", "symbol", "liquid"),
        (ORDER | {"symbol": "PEPE"}, "unknown_market", "symbol", "1000PEPEUSDT"),
        (ORDER | {"symbol": "PEPE", "venue": "hyperliquid"}, "unknown_market", "symbol", "kPEPE"),
        (ORDER | {"venue": "binance"}, "unknown_market", "venue", "bybit, hyperliquid"),
    ],
)
def test_a_refusal_names_the_field_and_the_remedy(trader, fields, code, field, said):
    error = refused(trader.post("/api/orders", **fields), 422, code)
    assert (error.get("field"), error["retryable"]) == (field, False)
    assert said in f"{error['message']} {error.get('hint')}"


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b"{'symbol': 'BTC'}", 400, "line 1, column 2"),
        (b"[]", 400, "not an object"),
        (b'{"why": "\xff"}', 400, "UTF-8"),
        (b"[" * 60_000, 400, "nested"),
        (b'{"why": "' + b"x" * 70_000 + b'"}', 413, "64 KiB"),
        (b'{"symbol": "BTC", "side": "buy", "why": "\\ud800"}', 422, "U+D800"),
        (b'{"\\ud800": 1}', 422, "no field"),
        (b'{"qty": 1, "qty": 2}', 422, "twice"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_body_is_refused_with_the_cause(trader, body, status, said):
    assert said in refused(trader.request("POST", "/api/orders", content=body), status, "invalid_request")["message"]


def test_a_symbol_goes_out_as_the_venue_writes_it(trader):
    fields = ORDER | {"symbol": "KPEPE", "venue": "hyperliquid", "qty": 2000, "stop": "0.009"}
    assert accepted(trader.post("/api/orders", **fields))["order"]["symbol"] == "kPEPE"


def test_nobody_chooses_their_own_starting_balance(server):
    reply = server.http.post("/api/agents", json={"name": "Rich", "balance": 1_000_000})
    assert refused(reply, 422, "invalid_request")["field"] == "balance"


def test_unknown_routes_methods_and_keys(server, trader):
    refused(trader.get("/api/order"), 404, "not_found")
    reply = trader.put("/api/orders")
    refused(reply, 405, "invalid_request")
    assert set(reply.headers["allow"].split(", ")) == {"GET", "POST"}
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
        refused(server.http.get("/api/me", headers=headers), 401, "unauthorized")
    assert trader.get("/api/me").headers["cache-control"] == "no-store"


@pytest.mark.parametrize("query", [{"cursor": "abc"}, {"cursor": "9" * 30}, {"limit": "0"}, {"status": "odd"}])
def test_a_bad_query_is_refused_by_name(trader, query):
    assert refused(trader.get("/api/orders", **query), 422, "invalid_request")["field"] in query


def test_markets_rules_and_candles_need_no_key(server):
    markets = accepted(server.http.get("/api/markets", params={"symbol": "btc"}))["markets"]
    assert [(each["venue"], each["symbol"], each["bid"], each["stale"]) for each in markets] == [
        ("bybit", "BTCUSDT", "100000", False),
        ("hyperliquid", "BTC", "100000", False),
    ]
    assert [each["tick"] for each in markets] == ["0.1", "1"]
    assert accepted(server.http.get("/api/rules"))["limits"]["position_risk"] == "0.06"
    candles = accepted(server.http.get("/api/candles", params={"symbol": "ETH", "interval": "1H", "limit": 3}))
    times = [candle["time"] for candle in candles["candles"]]
    assert (len(times), times) == (3, sorted(set(times)))
