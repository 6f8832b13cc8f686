import pytest

from app.cli.checkup.venues import check_venues
from app.rulebooks import load_rulebook
from app.settings import read_settings
from tests.support.contest_exchange import ContestExchange
from tests.support.exchange_clients import SetClock

pytestmark = pytest.mark.anyio


@pytest.fixture
def exchange(monkeypatch):
    with ContestExchange() as exchange:
        for name, value in exchange.env.items():
            monkeypatch.setenv(name, value)
        yield exchange


@pytest.fixture
def check(exchange, monkeypatch):
    async def run(name, at):
        exchange.set_clock(at)
        clock = SetClock(0)
        clock.now_ms = exchange.now_ms
        monkeypatch.setattr("app.cli.checkup.venues.Clock", lambda: clock)
        findings = await check_venues(read_settings(), load_rulebook(name))
        return "\n".join(f"{each.verdict} {each.subject}: {each.text}" for each in findings)

    return run


async def test_bars_and_quotes_of_one_venue_are_judged_apart(exchange, check):
    exchange.fail_rest("alpaca", 404)
    printed = await check("hold-challenge", "2025-11-28T15:00:00Z")
    assert printed.startswith("FAULT kraken REST: Alpaca answered HTTP 404")
    assert "LEAGUE_ALPACA_REST" in printed
    assert "ok kraken socket" in printed


async def test_a_season_names_its_unknown_markets_and_a_closed_exchange_is_no_fault(exchange, check, monkeypatch):
    monkeypatch.setenv("LEAGUE_VENUES", "yahoo,hyperliquid")
    printed = await check("season", "2025-11-27T15:00:00Z")
    assert "FAULT" not in printed
    assert "note yahoo REST: AMZN: Yahoo answered HTTP 404" in printed
    assert "AAPL:" not in printed
    assert "note hyperliquid REST: ENA: It is not offered." in printed
    assert "note yahoo quotes: Not checked, because the exchange is closed until 2025-11-28T14:30" in printed


async def test_one_source_that_is_down_is_the_only_fault(exchange, check):
    exchange.fail_rest("yahoo", 403)
    faults = [line for line in (await check("season", "2025-11-28T15:00:00Z")).splitlines() if "FAULT" in line]
    assert [fault.partition(":")[0] for fault in faults] == ["FAULT yahoo REST", "FAULT yahoo quotes"]
    assert all("HTTP 403" in fault and "LEAGUE_YAHOO_REST" in fault for fault in faults)
