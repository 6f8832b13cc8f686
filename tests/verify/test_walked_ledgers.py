"""Depth from the venue's socket to the verifier, and the edition that brings it."""

from decimal import Decimal

import pytest

from app.rulebooks import load_rulebook
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import verify
from tests.support.server import accepted, refused

BIDS = [(Decimal(100) - Decimal(n) / 10, 1) for n in range(10)]
ASKS = [(Decimal("100.1") + Decimal(n) / 10, 1) for n in range(10)]
SOL = {"symbol": "SOL", "stop": "95"}


def ledger_of(server, slug):
    return f"{server.url}/api/agents/{slug}/ledger"


@pytest.mark.parametrize(("venue", "symbol"), [("bybit", "SOLUSDT"), ("hyperliquid", "SOL")])
def test_a_trade_in_a_thin_book(server, exchange, venue, symbol):
    trader = server.join()
    exchange.book(venue, symbol, BIDS, ASKS)
    error = refused(trader.order(**SOL, venue=venue, qty="11"), 422, "book_too_thin")
    assert error["hint"] == "largest qty: 10"
    fill = trader.enter(**SOL, venue=venue, qty="8")["order"]["fill"]
    assert (fill["price"], fill["depth"], fill["levels"][-1]) == ("100.45", "book", ["100.8", "1"])

    exchange.book(venue, symbol, [("96", "3"), ("94", "1")], [("96.1", "1")])
    # 382 for four, and 93.9812 each for the rest.
    assert trader.close(trader.me()["positions"][0])["trade"]["exit_price"] == "94.7406"
    slippage = 8 * Decimal("0.35") + 8 * Decimal("1.2594")
    assert Decimal(accepted(trader.get("/api/me/review"))["costs"]["slippage"]) == slippage
    page = trader.get(f"/agents/{trader.slug}/trades/{trader.trades()[0]['id']}").text
    assert "from the book: 1 at 100.1" in page
    assert "and 3 more levels" in page
    checked = verify(ledger_of(server, trader.slug))
    assert (checked.exit_code, "walked the book" in checked.output) == (0, True), checked.output


def test_a_league_keeps_its_edition_until_it_is_moved_on(tmp_path, world, exchange):
    def restart(rulebook):
        server.stop()
        server.rulebook = rulebook
        return accepted(server.start().http.get("/api/rules"))["version"]

    exchange.book("bybit", "SOLUSDT", BIDS, ASKS)
    with InProcessServer(tmp_path, exchange, rulebook="open/1") as server:
        assert restart("open") == 1
        trader = server.join()
        entered = trader.enter(**SOL, qty="12")
        assert (entered["order"]["fill"]["price"], entered["order"]["fill"]["depth"]) == ("100.12002", None)
        assert "orderbook.200" not in str(exchange.received("bybit"))
        assert (restart("open/2"), restart("open")) == (2, 2)
        assert "What differs: depth." in trader.me()["notice"]
        assert trader.close(entered["position"])["trade"]["exit_price"] == "99.98"
        assert trader.enter(**SOL, qty="8")["order"]["fill"]["price"] == "100.45"
        checked = verify(ledger_of(server, trader.slug))
        assert (checked.exit_code, "Warning" in checked.output) == (0, False), checked.output


@pytest.mark.parametrize(
    ("lines", "is_new", "walks"),
    [
        ('extends = "open"', True, True),
        ('extends = "open"', False, False),
        ('extends = "open/1"', True, False),
        ('extends = "open/2"', False, True),
        ('extends = "open"\ndepth = false', True, False),
        ('extends = "open"\ndepth.max_age_ms = 500', True, True),
    ],
)
def test_a_file_that_extends_open_means_the_same_at_every_start(tmp_path, lines, is_new, walks):
    (path := tmp_path / "own.toml").write_text(f'{lines}\nname = "own"\ncapital = 5000')
    rules = load_rulebook(str(path), None if is_new else load_rulebook("open/1"))
    assert (rules.depth.walk, load_rulebook(str(path), rules)) == (walks, rules)
