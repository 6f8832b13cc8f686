"""The loopback exchange enforces the limits that the venues document."""

import httpx

from tests.support.exchange import Exchange
from tests.support.exchange_venues import Bybit


def test_hyperliquid_refuses_what_goes_over_1200_in_a_minute():
    with Exchange(markets=40) as exchange, httpx.Client(base_url=exchange.urls("hyperliquid")[1]) as http:
        assert len(exchange.symbols("hyperliquid")) == len(exchange.symbols("bybit")) == 40
        end_ms = exchange.now_ms() - 60_000
        window = {"coin": "SIM40", "interval": "1m", "startTime": end_ms - 599 * 60_000, "endTime": end_ms}

        def ask():
            return http.post("/info", json={"type": "candleSnapshot", "req": window}).status_code

        # 600 candles weigh 20 + 10.
        assert [ask() for _ in range(41)] == [200] * 40 + [429]
        assert [(excess.limit, excess.weight) for excess in exchange.excesses("hyperliquid")] == [("requests", 1230)]
        assert exchange.peak_weight("hyperliquid") == 1230
        exchange.shift_clock(60_000)
        assert ask() == 200


def test_bybit_bans_for_ten_minutes_after_600_requests_in_five_seconds():
    now_ms = 1_000_000
    venue = Bybit("bybit", lambda: now_ms)
    assert [venue.respond("/v5/market/time", "")[0] for _ in range(601)] == [200] * 600 + [403]
    now_ms += 599_000
    assert venue.respond("/v5/market/time", "") == (403, "access too frequent")
    now_ms += 1000
    assert venue.respond("/v5/market/time", "")[0] == 200
