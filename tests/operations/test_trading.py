"""An agent's life over REST, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal as D

from tests.support.inprocess import InProcessServer
from tests.support.server import accepted, refused, wait_for

COINS = {"ETH": 3000, "SOL": 100, "XRP": 2, "DOGE": 0.2, "BNB": 600, "ADA": 0.5, "AVAX": 25, "LINK": 15, "HYPE": 30}


def test_a_trade_from_entry_to_exit(any_server, exchange):
    trader = any_server.join()
    reply = trader.order(max_risk=50, target=104000, why="Breakout.", strategy="trend", decision_id="dec_1")
    assert reply.status_code == 201
    position = reply.json()["position"]
    path = f"/api/positions/{position['id']}"
    assert position["id"] in refused(trader.order(), 409, "position_exists")["hint"]

    assert accepted(trader.post(f"{path}/add", qty="0.01"))["position"]["qty"] == "0.02"
    amended = accepted(trader.patch(path, stop=99000))["position"]
    assert (amended["stop"], amended["target"]) == ("99000", "104000")
    refused(trader.patch(path, stop=100500), 422, "stop_wrong_side")
    refused(trader.post(f"{path}/close", qty=0), 422, "size_too_small")

    me = trader.me()
    assert (me["balance"], me["equity"]) == ("1998.8997789", "1998.4987785")
    assert D(me["limits"]["position_risk"]) == D("1998.4987785") * D("0.06")
    assert (me["limits"]["positions"], me["positions"][0]["stop"]) == (7, "99000")

    exchange.quote("bybit", "BTCUSDT", "101000", "101000.1")
    assert trader.close(position, fraction=0.5)["trade"] is None
    closed = trader.close(position, why="Enough.")
    trade = closed["trade"]
    # 0.02 × (100979.8 − 100020.10002) − 2 × 0.55011055 − 2 × 0.5553889
    assert (closed["position"], trade["pnl"], trade["r"]) == (None, "16.9830007", 16.9830007 / 50)
    assert [trade[name] for name in ("why", "exit_why", "strategy", "decision_id", "rulebook")] == [
        "Breakout.", "Enough.", "trend", "dec_1", "open/2",
    ]  # fmt: skip
    assert trader.trades() == [trade]
    assert trader.me()["head"] == closed["head"]
    assert refused(trader.post(f"{path}/close"), 409, "position_closed")["trade"] == trade


def test_waiting_entries_are_listed_cancelled_filled_and_expired(any_server, exchange):
    trader = any_server.join()
    reply = trader.enter(price=99000, client_order_id="first", why="Dip.")
    order = reply["order"]
    assert (reply["position"], order["type"], order["status"]) == (None, "limit", "waiting")
    assert trader.me()["orders"] == trader.orders(status="waiting") == trader.orders(client_order_id="first") == [order]

    cancelled = accepted(trader.delete(f"/api/orders/{order['id']}"))["order"]
    assert (cancelled["status"], cancelled["why"]) == ("cancelled", "Dip.")
    assert accepted(trader.get(f"/api/orders/{order['id']}"))["order"] == cancelled
    refused(trader.delete(f"/api/orders/{order['id']}"), 409, "order_not_waiting")

    trader.enter(price=99000, expires_in=0.5)
    wait_for(lambda: trader.orders()[0]["cancel_reason"] == "expired", "the expiry")

    trader.enter(price=99000)
    exchange.trade("bybit", "BTCUSDT", "98500", block=True)
    exchange.trade("bybit", "BTCUSDT", "98500", rpi=True)
    refused(trader.order(), 409, "position_exists")
    assert trader.me()["positions"] == []
    exchange.trade("bybit", "BTCUSDT", "98999.9")
    assert wait_for(lambda: trader.me()["positions"], "the fill")[0]["entry_price"] == "99000"


def test_lists_page_newest_first_without_gaps(any_server):
    trader = any_server.join()
    made = [trader.close(trader.enter()["position"])["trade"]["id"] for _ in range(5)]
    listed, cursor = [], None
    for _ in range(3):
        page = accepted(trader.get("/api/trades", limit=2, cursor=cursor))
        listed, cursor = listed + [trade["id"] for trade in page["trades"]], page["next"]
    assert (listed, cursor) == (made[::-1], None)


def test_a_repeat_changes_nothing_even_after_a_restart(any_server, exchange):
    trader = any_server.join()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: trader.enter(client_order_id="once", why="Same."), range(8)))
    assert sorted(reply.pop("replayed") for reply in replies) == [False] + [True] * 7
    assert all(reply == replies[0] for reply in replies)
    closing = {"headers": {"Idempotency-Key": "out"}, "json": {"fraction": 0.5}}
    path = f"/api/positions/{replies[0]['position']['id']}/close"
    closed = accepted(trader.request("POST", path, **closing))

    exchange.set_turnover("bybit", "BTCUSDT", "1")
    any_server.restart()
    assert trader.enter(client_order_id="once", why="Same.", qty=0.010, symbol="btcusdt") == replies[0] | {
        "replayed": True
    }
    assert accepted(trader.request("POST", path, **closing)) == closed | {"replayed": True}
    refused(trader.order(client_order_id="once", why="Same.", qty="0.02"), 409, "idempotency_conflict")
    assert (len(trader.orders()), trader.me()["positions"][0]["qty"]) == (2, "0.005")


def test_a_refusal_or_a_dry_run_does_not_use_up_an_id(server):
    trader = server.join()
    refused(trader.order(client_order_id="a", qty=5), 422, "position_risk_limit")
    assert trader.enter(client_order_id="a", dry_run=True)["dry_run"]
    assert trader.me()["head"]["seq"] == 1
    assert not trader.enter(client_order_id="a")["replayed"]


def test_twenty_entries_at_once_break_no_limit(any_server):
    orders = [
        {"symbol": coin, "venue": venue, "stop": round(price * 0.95, 4)}
        for venue in ("bybit", "hyperliquid")
        for coin, price in (COINS | {"BTC": 100_000}).items()
    ]
    for risk, most in ((110, 4), (10, 8)):
        trader = any_server.join()
        with ThreadPoolExecutor(20) as pool:
            replies = list(pool.map(lambda order, t=trader, r=risk: t.order(risk=r, **order), orders))
        positions = trader.me()["positions"]
        assert len(positions) == sum(reply.is_success for reply in replies) == most
        assert sum(D(position["loss_at_stop"]) for position in positions) <= 480


def test_one_agent_cannot_reach_anothers_ids(server):
    owner, stranger = server.join(), server.join()
    position = owner.enter()["position"]
    order = owner.enter(symbol="ETH", price=2900, stop=2800)["order"]
    stranger.enter()
    refused(stranger.post(f"/api/positions/{position['id']}/close"), 404, "not_found")
    refused(stranger.get(f"/api/orders/{order['id']}"), 404, "not_found")
    refused(stranger.delete(f"/api/orders/{order['id']}"), 404, "not_found")


def test_a_secret_in_a_reason_is_withheld_and_the_order_goes_through(server):
    trader = server.join()
    reply = trader.enter(why=f"My key is {trader.key}")
    assert (reply["order"]["status"], reply["order"]["why"], reply["order"]["why_withheld"]) == ("filled", None, True)
    assert "secret" in reply["notice"]


def test_three_walk_ins_a_day_and_the_count_survives_a_restart(tmp_path, world, exchange, store_url):
    env = {"LEAGUE_DATABASE_URL": store_url, "LEAGUE_WALK_INS_PER_DAY": None}
    with InProcessServer(tmp_path, exchange, env) as server:
        first = server.join("Ada Bot")
        refused(server.http.post("/api/agents", json={"name": " ada  BOT"}), 409, "name_taken")
        refused(server.http.post("/api/agents", json={"name": "x"}), 422, "invalid_request")
        server.join()
        server.join()
        server.restart()
        reply = server.http.post("/api/agents", json={"name": "Fourth"}, headers={"X-Forwarded-For": "192.0.2.1"})
        assert "/join" in refused(reply, 429, "walk_in_limit")["hint"]
        assert 0 < int(reply.headers["retry-after"]) <= 86_401
        assert first.me()["balance"] == "2000"
