"""`league history`, and candles from what it holds."""

from decimal import Decimal

import pytest
from typer.testing import CliRunner

from app.cli.main import league as command
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms, from_rfc3339, rfc3339
from app.store.queries.price_history import history_coverage
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.practice import Player
from tests.support.server import accepted, refused

JUNE_MS = from_rfc3339("2025-06-01T00:00:00Z")


def write_recording(folder, symbols=("BTCUSDT", "OLDUSDT")):
    """Two days, in whose nth minute the price goes from 1000 + n to 1001 + n. Minutes 90 to 99 are missing."""
    folder.mkdir()
    rows = [f"{JUNE_MS + n * MINUTE_MS},{1000 + n},{1002 + n},{999 + n},{1001 + n},0.5" for n in range(2880)]
    for symbol in symbols:
        (folder / f"{symbol}_1m.csv").write_text(
            "\n".join(["time,open,high,low,close,volume", *rows[:90], *rows[100:]])
        )
    (folder / "BTCUSDT_funding.csv").write_text(f"time,rate\n{JUNE_MS + 8 * HOUR_MS},0.0001\n")
    (folder / "label.txt").write_text("simulated prices")
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The import comes before the first start."""
    folder = tmp_path_factory.mktemp("history")
    with World(timer_ms=1000) as world, Exchange(heartbeat_s=3, markets=2, world=world) as exchange:
        server = InProcessServer(folder, exchange, {"LEAGUE_HISTORY_DAYS": "1", "LEAGUE_VENUES": "bybit"})
        server.imported = server.run("history", "import", write_recording(folder / "june"))
        exchange.set_candle("bybit", "ETHUSDT", world.now_ms() - 2 * HOUR_MS, 3000, 3100, 2900, 3050, 7)
        with server:
            world.advance(10)
            yield server


def candles(server, symbol="BTC", interval="1m", **fields):
    return server.http.get("/api/candles", params={"symbol": symbol, "interval": interval, **fields})


def opens(page):
    return [Decimal(each["open"]) for each in page["candles"]]


@pytest.fixture
def venue_is_down(server):
    server.exchange.fail_rest("bybit", 500)
    yield
    server.exchange.restore("bybit")


def test_what_was_imported_before_the_first_start_can_be_practised_listed_or_not(server):
    player = Player(server.join(), symbols="OLD", start="2025-06-01T12:00:00Z")
    assert player.market()["bid"] == "1720"
    assert Player(server.join(), days=2).finish()["revealed"]["start"] == "2025-06-01T00:00:00.000Z"


def test_the_commands_say_what_is_there(server):
    assert (
        "bybit:BTCUSDT: 2,870 bars and 1 funding rates, 2025-06-01 00:00 to 2025-06-02 23:59." in server.imported.stdout
    )
    assert "BTCUSDT lacks 10 of 2,880 minutes" in server.imported.stderr
    rows = [line.split("\t") for line in server.run("history").stdout.splitlines()]
    assert rows[1] == [
        "bybit:BTCUSDT",
        "2025-06-01 00:00",
        "2025-06-02 23:59",
        "2.0",
        "2870",
        "10",
        "2870",
        "simulated prices",
    ]
    assert [(row[0], row[-1]) for row in rows[2:]] == [
        ("bybit:BTCUSDT", "recorded Bybit prices"),
        ("bybit:ETHUSDT", "recorded Bybit prices"),
        ("bybit:OLDUSDT", "simulated prices"),
    ]
    first = accepted(server.http.get("/api/history"))["spans"][0]
    assert (first["start"], first["end"], first["missing_minutes"]) == (
        rfc3339(JUNE_MS),
        rfc3339(JUNE_MS + 2 * DAY_MS),
        10,
    )


def test_importing_again_into_a_running_league_changes_nothing_and_a_backup_keeps_it_all(server, tmp_path):
    with server.database.reading() as session:
        before = history_coverage(session)
    assert server.run("history", "import", write_recording(tmp_path / "again")).returncode == 0
    with server.database.reading() as session:
        assert history_coverage(session) == before
    assert server.run("admin", "backup", tmp_path / "backup.gz").returncode == 0
    elsewhere = ["--data-dir", str(tmp_path / "restored")]
    assert CliRunner().invoke(command, ["admin", "restore", str(tmp_path / "backup.gz"), *elsewhere]).exit_code == 0
    assert CliRunner().invoke(command, ["history", *elsewhere]).stdout == server.run("history").stdout


@pytest.mark.parametrize(("arguments", "said"), [([], "No league there"), (["import", "nowhere"], "cannot be read")])
def test_a_mistake_leaves_no_store_behind(tmp_path, arguments, said):
    result = CliRunner().invoke(command, ["history", *arguments, "--data-dir", str(tmp_path / "new")])
    assert (result.exit_code, said in result.stderr, (tmp_path / "new").exists()) == (1, True, False)


@pytest.mark.usefixtures("venue_is_down")
@pytest.mark.parametrize("symbol", ["BTC", "OLD"])
def test_a_span_comes_from_the_history_listed_or_not(server, symbol):
    page = accepted(candles(server, symbol, "1h", start="2025-06-01", end="2025-06-01T03:00:00Z"))
    assert (page["prices"], "next_start" in page) == ("simulated prices", False)
    assert [list(each.values()) for each in page["candles"]] == [
        ["2025-06-01T00:00:00.000Z", "1000", "1061", "999", "1060", "30"],
        ["2025-06-01T01:00:00.000Z", "1060", "1121", "1059", "1120", "25"],
        ["2025-06-01T02:00:00.000Z", "1120", "1181", "1119", "1180", "30"],
    ]


@pytest.mark.usefixtures("venue_is_down")
def test_start_counts_forwards_and_end_backwards_and_pages_miss_nothing(server):
    assert opens(accepted(candles(server, start=JUNE_MS + 1, limit=2))) == [1001, 1002]
    assert opens(accepted(candles(server, end=JUNE_MS + 5 * MINUTE_MS, limit=2))) == [1003, 1004]
    span = {"start": JUNE_MS, "end": JUNE_MS + 1200 * MINUTE_MS}
    pages = [accepted(candles(server, **span))]
    while "next_start" in pages[-1]:
        pages.append(accepted(candles(server, **span | {"start": pages[-1]["next_start"]})))
    assert [len(page["candles"]) for page in pages] == [490, 500, 200]
    assert [price for page in pages for price in opens(page)] == [*range(1000, 1090), *range(1100, 2200)]


@pytest.mark.usefixtures("venue_is_down")
def test_the_latest_candles_spend_nothing_of_the_venues_limit_if_the_history_has_them(server):
    page = accepted(candles(server, "ETH", "1h", limit=24))
    assert (len(page["candles"]), page["prices"]) == (24, "live prices")
    assert from_rfc3339(page["candles"][-1]["time"]) == floor_ms(server.world.now_ms(), HOUR_MS) - HOUR_MS
    assert (page["candles"][-2]["high"], page["candles"][-2]["volume"]) == ("3100", "7")
    refused(candles(server, "ETH", "1h", limit=100), 503, "unavailable")


def test_what_the_history_lacks_comes_from_the_venue(server):
    page = accepted(candles(server, end=JUNE_MS + MINUTE_MS, limit=3))
    assert opens(page) == [Decimal("100000.05"), Decimal("100000.05"), 1000]
    assert page["prices"] == "simulated prices and live prices"


def test_no_candle_is_unfinished_and_a_wrong_span_is_refused(server):
    minute_ms = floor_ms(server.world.now_ms(), MINUTE_MS)
    page = accepted(candles(server, start=minute_ms - MINUTE_MS, end=minute_ms + DAY_MS))
    assert ([each["time"] for each in page["candles"]], page.get("next_start")) == (
        [rfc3339(minute_ms - MINUTE_MS)],
        None,
    )
    assert accepted(candles(server, start=minute_ms + DAY_MS))["candles"] == []
    assert refused(candles(server, start="2025-06-02", end="2025-06-01"), 422, "invalid_request")["field"] == "end"
    assert refused(candles(server, start="June"), 422, "invalid_request")["field"] == "start"
    assert candles(server, "NONE", start="2025-06-01").json()["error"]["code"] == "unknown_market"
