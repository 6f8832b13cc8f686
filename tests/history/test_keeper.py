"""The history is filled from the venues with what the league's other work leaves of their limits."""

import asyncio
import re
from decimal import Decimal

import pytest
from sqlmodel import select

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.simulated import Simulation
from app.store.queries.price_history import history_coverage, load_history, save_history
from app.store.tables.trading import FundingRow
from app.venues.common.priorities import FUNDING, HISTORY_TRICKLE, OWED_BARS
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.server import accepted
from tests.support.virtual_venue import START_MS, VirtualVenue, elapsed_s, on_virtual_time
from tests.support.waiting import wait_for

BTC = "bybit:BTCUSDT"


@pytest.fixture
def world():
    with World(timer_ms=1000) as world:
        yield world


@pytest.fixture
def exchange(world):
    with Exchange(heartbeat_s=3, markets=1, world=world) as exchange:
        yield exchange


def league(folder, exchange, days, venues="bybit", snapshots=False, **env):
    settings = {"LEAGUE_HISTORY_DAYS": str(days), "LEAGUE_VENUES": venues, **env}
    return InProcessServer(folder, exchange, settings, snapshots=snapshots)


def stored(server, query=history_coverage, *args):
    with server.database.reading() as session:
        return query(session, *args)


def spans(server):
    return {run.market: (run.first_ms, run.end_ms, run.missing_minutes) for run in stored(server)}


def test_it_reaches_back_as_far_as_it_is_set_or_the_venue_goes_and_keeps_up(tmp_path, world, exchange):
    began_ms = floor_ms(world.now_ms(), MINUTE_MS)
    settled_ms = began_ms - 31 * HOUR_MS
    for venue, symbol in (("bybit", "BTCUSDT"), ("hyperliquid", "BTC")):
        exchange.set_candle(venue, symbol, settled_ms, "99000", "99500", "98000", "99100", "2.5")
        exchange.settle_funding(venue, symbol, settled_ms, "-0.0003")
    with league(tmp_path, exchange, 4, "bybit hyperliquid") as server:
        world.advance(120)
        assert spans(server) == {
            BTC: (floor_ms(began_ms, DAY_MS) - 4 * DAY_MS, began_ms + 2 * MINUTE_MS, 0),
            "hyperliquid:BTC": (began_ms - 4999 * MINUTE_MS, began_ms, 0),
        }
        history = stored(server, load_history, spans(server), settled_ms, settled_ms + MINUTE_MS)
    assert history.label == "recorded Bybit prices and recorded Hyperliquid prices"
    for series in history.series.values():
        ((bar,), (settlement,)) = series.bars(), series.settlements
        assert (bar.open, bar.high, bar.low, bar.close, bar.volume) == (99000, 99500, 98000, 99100, Decimal("2.5"))
        assert (settlement.rate, settlement.price) == (Decimal("-0.0003"), 99000)
    assert not exchange.excesses("hyperliquid")


def test_after_days_down_it_joins_up_and_deletes_all_that_is_old_but_imports(tmp_path, postgres_url, world, exchange):
    today_ms = floor_ms(world.now_ms(), DAY_MS)
    old = Simulation(1, today_ms - 400 * DAY_MS).between(today_ms - 400 * DAY_MS, today_ms - 399 * DAY_MS)
    with league(tmp_path, exchange, 1, LEAGUE_DATABASE_URL=postgres_url) as server:
        with server.database.writing() as session:
            save_history(session, old, imported=True)
        world.advance(20)
        exchange.settle_funding("bybit", "BTCUSDT", today_ms + DAY_MS, "0.0002")
        server.restart(down_s=2 * 86_400)
        world.advance(20)
        runs = [(run.first_ms, run.end_ms, run.missing_minutes) for run in stored(server) if run.market == BTC]
        assert runs == [
            (old.start_ms, old.end_ms, 0),
            (today_ms + DAY_MS, floor_ms(world.now_ms() - 4000, MINUTE_MS), 0),
        ]
        (settlement,) = stored(server, load_history, [BTC], today_ms, world.now_ms()).series[BTC].settlements
        assert (settlement.at_ms, settlement.rate) == (today_ms + DAY_MS, Decimal("0.0002"))


def test_a_gap_stays_a_gap_and_is_not_asked_for_again(tmp_path, world, exchange):
    today_ms = floor_ms(world.now_ms(), DAY_MS)

    def is_of_yesterday(request):
        return (found := re.search(r"kline.*start=(\d+)", request)) and 0 < today_ms - int(found[1]) <= DAY_MS

    exchange.answer_with("bybit", lambda request: is_of_yesterday(request) and (200, {"result": {"list": []}}))
    with league(tmp_path, exchange, 2) as server:
        world.advance(20)
        asked = sum(map(bool, map(is_of_yesterday, exchange.requests("bybit"))))
        server.restart()
        world.advance(70)
        assert [run.first_ms for run in stored(server)] == [today_ms - 2 * DAY_MS, today_ms]
        assert sum(map(bool, map(is_of_yesterday, exchange.requests("bybit")))) == asked == 2


def test_old_days_are_spared_while_a_practice_run_plays_them(tmp_path, world, exchange):
    yesterday_ms = floor_ms(world.now_ms(), DAY_MS) - DAY_MS
    with league(tmp_path, exchange, 1) as server:
        world.advance(8)
        trader = server.join()
        run = accepted(trader.post("/api/practice", days=1, start=yesterday_ms))["run"]
        server.restart(down_s=10 * 3600)
        world.advance(4)
        assert stored(server)[0].first_ms == yesterday_ms
        accepted(trader.delete(f"/api/practice/{run['id']}"))
        server.restart()
        world.advance(4)
        assert stored(server)[0].first_ms == yesterday_ms + DAY_MS


@pytest.mark.parametrize("is_all_down", [True, False])
def test_only_a_span_that_fails_while_others_are_answered_is_given_up(
    tmp_path, world, exchange, monkeypatch, is_all_down
):
    monkeypatch.setattr("app.runtime.history.keeper._MOST_FAILURES", 3)
    today_ms = floor_ms(world.now_ms(), DAY_MS)
    exchange.fail_rest("bybit", 400, only="kline" if is_all_down else f"start={today_ms}")
    with league(tmp_path, exchange, 1) as server:
        world.advance(4)
        for _ in range(4):
            world.jump(150)
            world.advance(4)
        assert ("leaves a gap" in server.log) != is_all_down
        assert server.log.count("The price history waits") == 1
        exchange.restore("bybit")
        world.advance(40)
        # Up to 15:00, less the five minutes that keeping up reads again.
        assert sum(run.missing_minutes for run in stored(server)) == (0 if is_all_down else 15 * 60 - 5)
        assert [run.first_ms for run in stored(server)] == [today_ms - DAY_MS]


def test_the_bars_that_snapshots_fetch_cost_the_history_no_request(tmp_path, world, exchange):
    with league(tmp_path, exchange, 1, "hyperliquid", snapshots=True) as server:
        world.advance(180)
        assert spans(server)["hyperliquid:BTC"][1] >= floor_ms(world.now_ms(), MINUTE_MS) - MINUTE_MS


def test_backfilling_80_markets_delays_no_owed_bars_and_no_funding(tmp_path):
    with (
        World("2026-03-04T15:58:20Z", timer_ms=1000) as world,
        Exchange(heartbeat_s=4, markets=40, world=world) as exchange,
    ):
        hour_ms = floor_ms(world.now_ms(), HOUR_MS) + HOUR_MS
        symbols = {venue: exchange.symbols(venue) for venue in ("bybit", "hyperliquid")}

        def old_requests(venue):
            starts = re.findall(r'(?:start=|"startTime": ?)(\d+)', " ".join(exchange.requests(venue)))
            return sum(int(start) < hour_ms - HOUR_MS / 2 for start in starts)

        def no_old_bars(request):
            """Spares the test millions of bars."""
            found = re.search(r"kline.*start=(\d+)", request)
            return found and int(found[1]) < hour_ms - HOUR_MS and (200, {"result": {"list": []}})

        exchange.answer_with("bybit", no_old_bars)
        with league(tmp_path, exchange, 4, "bybit hyperliquid") as server:
            markets = accepted(server.http.get("/api/markets"))["markets"]
            traders = [server.join() for _ in range(16)]
            requests = [
                server.http.build_request(
                    "POST",
                    "/api/orders",
                    headers=traders[number % 16].headers,
                    json={"venue": each["venue"], "symbol": each["symbol"], "side": "buy", "notional": "300"}
                    | {"stop": str(Decimal(each["bid"]) * Decimal("0.97"))},
                )
                for number, each in enumerate(markets)
            ]

            async def send_all():
                return await asyncio.gather(*map(server.request, requests))

            replies = world.run(send_all)
            assert [reply.status_code for reply in replies] == [201] * 80

            def owed():
                return sum(each.owed for each in server.league.market_data.venues())

            for venue in symbols:
                exchange.refuse(venue)
            world.advance(12)
            for venue in symbols:
                exchange.restore(venue)
            exchange.answer_with("bybit", no_old_bars)
            wait_for(lambda: all(each.connected for each in server.league.market_data.venues()), "the sockets")
            world.advance(8)
            assert owed() == 0
            assert len(exchange.requests("hyperliquid", "candleSnapshot")) > 40

            for venue in symbols:
                for symbol in symbols[venue]:
                    exchange.settle_funding(venue, symbol, hour_ms, "0.0001")
            world.advance((hour_ms - world.now_ms()) / 1000 - 60)
            before = old_requests("hyperliquid")
            world.advance(60 + 12)
            with server.database.reading() as session:
                assert len(session.exec(select(FundingRow)).all()) == 80
            assert old_requests("hyperliquid") > before, "it went on all the while"
            assert old_requests("bybit")
            assert not exchange.excesses("bybit") + exchange.excesses("hyperliquid")


@pytest.mark.parametrize(("priority", "requests"), [(OWED_BARS, 55), (FUNDING, 42)])
@on_virtual_time
async def test_the_trickle_takes_nothing_from_other_work(priority, requests):
    """At 21 each, these are as many requests as 98% and 75% of 1,180 hold."""
    venue = VirtualVenue("hyperliquid")
    await venue.source.bars("BTC", "1m", START_MS - 170 * MINUTE_MS, START_MS - 1, priority=HISTORY_TRICKLE)
    minute = "BTC", "1m", START_MS - MINUTE_MS, START_MS - 1
    await asyncio.gather(*(venue.source.bars(*minute, priority=priority) for _ in range(requests)))
    assert elapsed_s() < 1
    assert not venue.meter.excesses
