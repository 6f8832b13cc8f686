"""The doctor's comparison of prices, its soak and its capture, against the loopback exchange on virtual time."""

import asyncio
import json
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from app.cli.checkup.capture import Capture
from app.cli.checkup.venues import check_venues
from app.cli.main import league
from app.engine.times import HOUR_MS, floor_ms
from app.rulebooks import load_rulebook
from app.settings import Settings
from tests.support.capture import Replay
from tests.support.exchange import Exchange
from tests.support.exchange_clients import BTC, clock_of

each_venue = pytest.mark.parametrize("venue", BTC)


@pytest.fixture
def exchange(world):
    with Exchange(heartbeat_s=2, markets=5, world=world) as exchange:
        yield exchange


@pytest.fixture
def doctor(world, exchange, monkeypatch):
    monkeypatch.setattr("app.cli.checkup.venues.Clock", lambda: clock_of(exchange))

    def run(venue, soak_s=0, capture=None, meanwhile=None):
        """Returns the faults, and all findings, as lines."""
        settings = Settings(venues=venue, **{name[7:].lower(): value for name, value in exchange.env.items()})

        async def check():
            checking = asyncio.create_task(check_venues(settings, load_rulebook(), soak_s, capture))
            if meanwhile:
                await meanwhile()
            return await checking

        lines = [f"{each.verdict} {each.subject}: {each.text}" for each in world.run(check)]
        return [line for line in lines if line.startswith("FAULT")], "\n".join(lines)

    return run


def alter_rest(exchange, venue, only, old, new):
    """REST answers as usual, with one text replaced."""

    def answer(request):
        target, _, body = request.partition(" ")
        status, usual = exchange._venues[venue].answer(*target.partition("?")[::2], body)
        return (status, json.dumps(usual).replace(old, new)) if only in request else None

    exchange.answer_with(venue, answer)


@each_venue
def test_prices_and_funding_that_agree_are_printed(doctor, exchange, venue):
    exchange.quote(venue, BTC[venue], "95000", "95002")
    exchange.settle_funding(venue, BTC[venue], floor_ms(exchange.now_ms(), 8 * HOUR_MS), "-0.0002")
    faults, printed = doctor(venue)
    assert faults == []
    assert f"ok {venue} prices: {BTC[venue]}: socket 95000 / 95002, REST 95001, candle 95001." in printed
    assert "agree on 2 other markets" in printed
    assert "socket 0.01%, REST 0.01%. The estimates agree in 5 markets" in printed
    assert "settled -0.02% at 2026-03-04T08:00" in printed


@each_venue
@pytest.mark.parametrize(
    ("only", "old", "new", "fault"),
    [
        (("tickers", "metaAnd"), '"9500', '"10000', "REST 100001, candle 95001. The socket differs from REST by"),
        (("kline", "candleSnap"), '"9500', '"10000', "candle 100001. The socket differs from the candle by"),
        (("tickers", "metaAnd"), '"0.2', '"0.3', "1 of 2 other markets disagree. DOGE"),
        (("tickers", "metaAnd"), '"0.0001"', '"0.0008"', "socket 0.01%, REST 0.08%. The estimates differ"),
        (("funding/", "fundingHist"), '"0.0002"', '"0.2"', "settled 20% at"),
    ],
)
def test_each_disagreement_is_the_one_fault(doctor, exchange, venue, only, old, new, fault):
    exchange.quote(venue, BTC[venue], "95000", "95002")
    exchange.settle_funding(venue, BTC[venue], floor_ms(exchange.now_ms(), 8 * HOUR_MS), "0.0002")
    alter_rest(exchange, venue, only[venue == "hyperliquid"], old, new)
    (found,), _ = doctor(venue)
    assert fault in found


@each_venue
def test_a_quiet_soak_finds_nothing(doctor, venue):
    faults, printed = doctor(venue, soak_s=61)
    assert faults == []
    assert [each for each in ("lag", "gaps", "frames", "rate limit") if f"ok {venue} {each}:" not in printed] == []


def test_a_soak_counts_what_went_wrong_in_it(doctor, exchange):
    async def meanwhile():
        await asyncio.sleep(5)
        exchange.send_raw("hyperliquid", "<html>", {"channel": "book2", "data": {"coin": "BTC"}})
        exchange.quote("hyperliquid", "BTC", "100000", "100001", at_ms=exchange.now_ms() - 4321)
        exchange.silence("hyperliquid", "SOL")
        await asyncio.sleep(20)
        exchange.drop("hyperliquid")
        await asyncio.sleep(20)
        exchange.silence("hyperliquid", "SOL", False)
        exchange.fail_rest("hyperliquid", 429, times=1)

    faults, printed = doctor("hyperliquid", soak_s=90, meanwhile=meanwhile)
    assert [fault.partition(":")[0] for fault in faults] == [
        f"FAULT hyperliquid {each}" for each in ("gaps", "rate limit")
    ]
    assert "and the slowest after 4,321 ms" in printed
    assert "over 10 s: 1, in 1 of 5 markets" in printed
    assert "The longest was 42 s, in SOL. Disconnections: 1." in printed
    assert "note hyperliquid frames: 2 of " in printed
    assert "of which 1 were refused" in printed


@each_venue
def test_a_capture_replays_through_the_adapter(doctor, exchange, world, tmp_path, venue):
    async def meanwhile():
        await asyncio.sleep(1)
        exchange.send_raw(venue, b"\xff")
        exchange.quote(venue, BTC[venue], "100123", "100124")
        exchange.trade(venue, BTC[venue], "100124")

    capture = Capture(tmp_path / "capture.jsonl")
    doctor(venue, 3, capture, meanwhile)
    assert capture.finish().verdict == "ok"
    replay = Replay(tmp_path / "capture.jsonl", venue)
    assert {each.instrument.symbol for each in world.run(replay.source.offerings)} > set(exchange.symbols(venue))
    heard = replay.stream([BTC[venue]])
    assert list(dict.fromkeys(quote.bid for quote in heard.quotes)) == [100000, 100123]
    assert [trade.price for trade in heard.prints] == [Decimal(100124)]
    assert "\udcff" in [line.get("frame") for line in replay.lines]


def test_the_command_soaks_and_never_overwrites_a_file(tmp_path):
    with Exchange(markets=2) as exchange:
        command = ["doctor", "--data-dir", str(tmp_path), "--soak", "0.002", "--capture", str(tmp_path / "sent")]
        first, second = (CliRunner().invoke(league, command, env=exchange.env) for _ in range(2))
    assert (first.exit_code, "bybit lag:" in first.output, "ok    capture:" in first.output) == (0, True, True)
    assert (second.exit_code, "File exists" in second.output) == (2, True)
