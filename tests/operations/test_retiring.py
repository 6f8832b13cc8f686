"""Retiring closes everything and ends trading for good, and the record stays."""

from tests.support.ledgers import verify
from tests.support.released import released_verify
from tests.support.server import accepted, refused


def test_a_retired_agent_is_flat_for_good_and_keeps_its_record(any_server, tmp_path):
    trader = any_server.join()
    heir = any_server.join(owner_key=trader.owner_key, succeeds=trader.slug)
    trader.enter()
    trader.enter(symbol="ETH", qty="0.1", price="2900", stop="2800")
    accepted(trader.post("/api/alerts", symbol="BTC", above="200000"))
    account = accepted(trader.post("/api/me/retire"))
    assert [account[name] for name in ("retired", "status", "positions", "orders")] == [True, "frozen", [], []]
    # The rulebook's worked example, sold again at once.
    assert [(each["exit_reason"], each["pnl"]) for each in trader.trades()] == [("close", "-1.50100075")]
    assert accepted(trader.get("/api/events"))["events"][-1]["data"] == {"retired": True}

    any_server.restart()
    for reply in (trader.order(), trader.post("/api/me/resume"), trader.post("/api/alerts", symbol="BTC", below="1")):
        refused(reply, 422, "retired")
    assert accepted(trader.post("/api/me/retire"))["head"] == account["head"]
    rows = accepted(any_server.http.get("/api/leaderboard"))["sampling"]
    assert {row["slug"]: (row["retired"], row["siblings"]) for row in rows} == {
        trader.slug: (True, [heir.slug]),
        heir.slug: (False, [trader.slug]),
    }
    (tmp_path / "ledger").write_bytes(any_server.http.get(f"/api/agents/{trader.slug}/ledger").content)
    assert verify(tmp_path / "ledger").exit_code == 0
    if any_server.database.is_sqlite:
        assert released_verify(tmp_path / "ledger").returncode == 0


def test_a_position_in_a_stale_market_closes_once_it_has_a_price_again(server, exchange):
    trader = server.join()
    trader.enter()
    exchange.silence("bybit", "BTCUSDT")
    server.world.advance(11)
    account = accepted(trader.post("/api/me/retire"))
    assert (account["retired"], len(account["positions"]), trader.trades()) == (True, 1, [])
    assert "next fresh price" in account["notice"]
    exchange.silence("bybit", "BTCUSDT", False)
    assert trader.finished_trade()["exit_reason"] == "frozen"
