"""With no optional arguments a tool's reply is small, however long the history, and its cursor loses nothing."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.mcp_calls import result, tool_reply, tool_text
from tests.support.oauth import ACCOUNT, App, bearer
from tests.support.server import accepted

LARGEST_REPLY = 20_000
ROUND_TRIPS = 12
MARKETS_PER_VENUE = 40
BUSIEST = "1000000000000"


def longest(characters):
    """Quotation marks double in JSON."""
    return 'a "b" ' * (characters // 6) + "c" * (characters % 6)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with World() as world, Exchange(world=world) as exchange:
        for number in range(MARKETS_PER_VENUE - 2):
            for venue, symbol in [("bybit", f"LONGCOIN{number}USDT"), ("hyperliquid", f"LONGCOIN{number}")]:
                exchange.add_market(venue, symbol, "1234.5", "1234.6", turnover=BUSIEST)
                exchange.announce_funding(venue, symbol, rate="-0.0000123456")
        exchange.set_turnover("bybit", "BTCUSDT", BUSIEST)
        with InProcessServer(tmp_path_factory.mktemp("small"), exchange, snapshots=True) as server:
            yield server


@pytest.fixture(scope="module")
def trader(server):
    trader = server.join()
    texts = {"why": longest(1000), "strategy": longest(64)}
    for number in range(ROUND_TRIPS):
        position = trader.enter(**texts, client_order_id=f"{number:0128}")["position"]
        trader.close(position, **texts)
        accepted(trader.post("/api/journal", text=longest(4000)))
    for number in range(8):
        trader.enter(**texts, symbol=f"LONGCOIN{number}", type="limit", price="1200", stop="1100", qty="0.01")
    return trader


def every_page(server, tool, lists, **arguments):
    items, pages, cursor = [], 0, {}
    while True:
        text = tool_text(server, tool, **arguments, **cursor)
        assert len(text) < LARGEST_REPLY
        page, pages = json.loads(text), pages + 1
        items += [item for name in lists for item in page[name]]
        if page["next"] is None:
            return items, pages
        cursor = {"cursor": page["next"]}


@pytest.mark.parametrize(
    ("tool", "path", "name"),
    [
        ("list_trades", "/api/trades", "trades"),
        ("list_orders", "/api/orders", "orders"),
        ("list_notes", "/api/journal", "notes"),
        ("get_events", "/api/events", "events"),
    ],
)
def test_the_longest_texts_come_in_small_pages(server, trader, tool, path, name):
    items, pages = every_page(server, tool, [name], key=trader.key)
    assert pages > 1
    assert len(items) >= ROUND_TRIPS
    assert items == accepted(trader.get(path, limit=500))[name]


def test_eighty_markets_come_in_small_pages(server):
    markets, pages = every_page(server, "list_markets", ["markets"])
    assert pages > 1
    assert len({(each["venue"], each["symbol"]) for each in markets}) == len(markets) == 2 * MARKETS_PER_VENUE


def test_a_long_leaderboard_comes_in_small_pages(server):
    slugs = {server.join(f"Trader with a name of great length {number}").slug for number in range(60)}
    rows, pages = every_page(server, "get_leaderboard", ["ranked", "sampling"])
    assert pages > 1
    assert len({row["slug"] for row in rows}) == len(rows)
    assert {row["slug"] for row in rows} >= slugs


def test_the_other_readings_are_small(server, trader):
    assert len(tool_text(server, "get_account", key=trader.key)) < LARGEST_REPLY
    assert len(tool_text(server, "get_agent", slug=trader.slug)) < LARGEST_REPLY
    assert len(tool_text(server, "get_candles", symbol="BTC", interval="1m")) < LARGEST_REPLY
    assert len(tool_text(server, "get_snapshot")) < LARGEST_REPLY


def test_the_tool_lists_are_within_their_budget(server, trader):
    for path, headers in [("/mcp", None), (ACCOUNT, bearer(App(server).sign_in(trader)))]:
        assert len(json.dumps(result(server, "tools/list", headers=headers, path=path))) <= 28_000


@pytest.mark.parametrize("guide", ["/llms.txt", "/SKILL.md"])
def test_every_read_that_a_guide_shows_is_small(server, trader, guide):
    text = server.http.get(guide).text.replace("$SEQ", "0").replace("{slug}", trader.slug)
    commands = re.findall(rf"curl -s ['\"]?{server.url}(/api/[^'\" \n]+)(.*)", text)
    paths = {path for path, rest in commands if " -d " not in rest} | set(re.findall(r"`GET (/api/.+?)`", text))
    paths |= {f"/api/snapshot{query}" for query in re.findall(r"`(\?symbols=.+?)`", text)}
    assert len(paths) >= 4
    sizes = {path: len(json.dumps(accepted(trader.request("GET", path)), separators=",:")) for path in paths}
    assert {path: size for path, size in sizes.items() if size > LARGEST_REPLY} == {}


def test_a_limit_that_the_caller_gives_is_kept(server, trader):
    assert len(tool_reply(server, "list_notes", key=trader.key, limit=ROUND_TRIPS)["notes"]) == ROUND_TRIPS


def test_ten_thousand_trades(server):
    trader = server.join()
    trader.close(trader.enter()["position"])
    copy = """
        insert into trades (agent_id, seq, finished_seq, opened_ms, closed_ms, pnl, risk, body)
        select agent_id, :seq, :seq, opened_ms, closed_ms, pnl, risk, body from trades
        where agent_id = (select id from agents where slug = :slug) order by seq limit 1
    """
    with closing(sqlite3.connect(server.data_dir / "league.db", timeout=30)) as store, store:
        store.executemany(copy, [{"seq": 100 + number, "slug": trader.slug} for number in range(9999)])
    text = tool_text(server, "list_trades", key=trader.key)
    page = json.loads(text)
    assert len(text) < LARGEST_REPLY
    assert len(page["trades"]) >= 10
    assert page["next"] == accepted(trader.get("/api/trades", limit=len(page["trades"])))["next"] is not None
