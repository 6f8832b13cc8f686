"""Contests on a served league, against the loopback sources."""

from contextlib import ExitStack
from decimal import Decimal as D

import pytest

from app.access.invites import make_invite
from app.engine.times import DAY_MS, from_rfc3339
from app.store.queries.contest import ended_at
from app.store.queries.marks import equity_changes
from tests.support.contest_exchange import ContestExchange
from tests.support.inprocess import InProcessServer, World
from tests.support.ledgers import store_of, verify
from tests.support.server import ROOT, accepted, refused, wait_for
from tests.support.topology import Topology

# A Monday, in New York's afternoon. Bybit is in the rulebook because its time service sets the league's clock.
MONDAY, END = "2026-03-02T18:30:00Z", "2026-03-04T00:00:00Z"
CUP = f"""
extends = "season"
name = "cup"
dates = {{ start = 2026-03-02, end = {END} }}
freshness.clock_tolerance_ms = 1000
scoring.mark_interval_ms = 1000
[venues]
hyperliquid = false
binance = {{ symbols = ["ETHUSDT", "SOLUSDT"] }}
yahoo = {{ symbols = ["AAPL", "MSFT"], context = [] }}
bybit = {{ symbols = ["LINKUSDT"], taker_fee = 0.001, maker_fee = 0.001, slippage = 0 }}
"""
ETH = {"symbol": "ETH", "qty": "1", "stop": "2700"}


@pytest.fixture
def world():
    """An hour before the cup starts."""
    with World("2026-03-01T23:00:00Z") as world:
        yield world


@pytest.fixture
def exchange(world):
    with ContestExchange(world=world) as exchange:
        exchange.quote("binance", "ETHUSDT", "3000", "3002")
        yield exchange


@pytest.fixture
def cup(tmp_path):
    (path := tmp_path / "cup.toml").write_text(CUP)
    return path


def invited(server):
    with store_of(server) as database, database.writing() as session:
        code = make_invite(session, 0)
    return server.join(invite=code)


def entered(trader, **order):
    """Repeats what may be repeated, as an agent would."""

    def attempt():
        reply = trader.order(**order)
        return reply.status_code != 503 and accepted(reply)

    return wait_for(attempt, "an order to be answered")


def paid(reply):
    fill = reply["order"]["fill"]
    assert fill["basis"] == "cycle"
    return D(fill["price"]), D(fill["fee"])


def snapshot_of(server):
    snapshot = wait_for(lambda: (reply := server.http.get("/api/snapshot")).is_success and reply.json(), "a snapshot")
    return snapshot["id"], {card["symbol"]: D(card["price"]) for card in snapshot["scorecards"] if card["tradable"]}


def seen(server, symbol, venue, bid):
    def is_seen():
        market = server.market(symbol, venue)
        return not market["stale"] and D(market["bid"]) == D(bid)

    wait_for(is_seen, f"{symbol} at {bid}")


def exits(trader):
    return {trade["symbol"]: (trade["exit_reason"], D(trade["exit_price"])) for trade in trader.trades()}


def stored(server, query, *arguments):
    with store_of(server) as database, database.reading() as session:
        return query(session, *arguments)


def wait_ended(server):
    assert wait_for(lambda: stored(server, ended_at), "the end") == from_rfc3339(END)


def first_agents_marks(server):
    return {D(equity) for _, equity in stored(server, equity_changes, 1, from_rfc3339(END))}


def verified(server, trader, *options):
    result = verify(f"{server.url}/api/agents/{trader.slug}/ledger", *options)
    assert result.exit_code == 0, result.output
    return result.output


def test_the_shipped_season_takes_a_plain_order_though_most_of_its_symbols_have_no_price(tmp_path, exchange):
    server = InProcessServer(tmp_path, exchange, rulebook="season", snapshots=True)
    try:
        server.start(until="ready")
        refused(server.http.post("/api/agents", json={"name": "Walk In"}), 403, "invite_required")
        trader = invited(server)
        assert paid(entered(trader, **ETH)) == (3001, D("3.001"))
        assert snapshot_of(server)[1]["ETHUSDT"] == 3001
        refused(trader.order(), 422, "unknown_market")
        refused(trader.order(symbol="SOL", qty="71", stop="90"), 422, "leverage_limit")
        dates = accepted(trader.get("/api/rules"))["dates"]
        assert from_rfc3339(dates["end"]) - from_rfc3339(dates["start"]) == 28 * DAY_MS
        assert "Warning" not in verified(server, trader)
    finally:
        server.__exit__()


def test_a_cycle_has_its_snapshot_when_no_bars_can_be_had(tmp_path, exchange):
    exchange.fail_rest("alpaca", 500)
    (path := tmp_path / "quick.toml").write_text('extends = "hold-challenge"\nname = "quick"\ncycle_ms = 3000')
    with InProcessServer(tmp_path, exchange, rulebook=path, snapshots=True) as server:
        assert snapshot_of(server)[1] == {"BTC/USD": D("100000.05"), "ETH/USD": D("3000.005")}
        assert "500" in str(server.http.get("/api/snapshot").json()["incomplete"])


def test_an_edited_copy_of_the_hold_challenge_trades_at_the_mid_for_nothing_and_verifies(tmp_path, exchange):
    shipped = (ROOT / "app/rulebooks/hold-challenge.toml").read_text()
    (path := tmp_path / "copy.toml").write_text(shipped.replace('"100000"', '"50000"'))
    with InProcessServer(tmp_path, exchange, rulebook=path, snapshots=True) as server:
        trader = invited(server)
        refused(trader.order(qty="2.1", stop="50000"), 422, "leverage_limit")
        assert paid(trader.enter(qty="1.9", stop="50000")) == (D("100000.05"), 0)
        assert snapshot_of(server)[1] == {"BTC/USD": D("100000.05"), "ETH/USD": D("3000.005")}
        assert "not as it ships: it differs in capital" in verified(server, trader)
        held_to_shipped = verify(f"{server.url}/api/agents/{trader.slug}/ledger", "--rulebook", "hold-challenge")
        assert (held_to_shipped.exit_code, "its capital" in held_to_shipped.output) == (1, True)


def test_a_cycle_keeps_its_prices_through_a_restart_and_a_failing_source(tmp_path, world, exchange, cup):
    world.jump_to(MONDAY)
    with InProcessServer(tmp_path, exchange, rulebook=cup, snapshots=True) as server:
        quick, slow = invited(server), invited(server)
        snapshot_id, prices = snapshot_of(server)
        assert (prices["ETHUSDT"], "BTCUSDT" in prices) == (3001, False)
        assert paid(quick.enter(**ETH, target="3100", snapshot_id=snapshot_id)) == (3001, D("3.001"))
        exchange.quote("binance", "ETHUSDT", "3150", "3152")
        assert quick.finished_trade()["exit_reason"] == "target"

        server.restart()
        assert snapshot_of(server) == (snapshot_id, prices)
        assert paid(slow.enter(**ETH, snapshot_id=snapshot_id)) == (3001, D("3.001"))
        refused(quick.order(**ETH), 422, "no_cycle_price")

        exchange.refuse("binance")
        wait_for(lambda: server.market("SOL", "binance")["stale"])
        refused(quick.order(symbol="SOL", qty="1", stop="90"), 503, "stale_price")
        world.jump_to("2026-03-03T18:00:05Z")
        next_id, prices = wait_for(lambda: (each := snapshot_of(server))[0] != snapshot_id and each)
        assert prices.keys() & {"LINKUSDT", "ETHUSDT"} == {"LINKUSDT"}
        link = {"symbol": "LINK", "qty": "10", "stop": "10"}
        refused(quick.order(**link, snapshot_id=snapshot_id), 422, "cycle_over")
        assert paid(entered(quick, **link, snapshot_id=next_id))[0] == prices["LINKUSDT"]

        exchange.restore("binance")
        seen(server, "ETH", "binance", 3150)
        refused(quick.order(**ETH, snapshot_id=next_id), 422, "no_cycle_price")
        assert paid(entered(quick, **ETH)) == (3151, D("3.151"))
        verified(server, quick)


def test_equities_through_a_night_with_a_gap_and_a_split_to_the_end(tmp_path, world, exchange, cup):
    world.jump_to(MONDAY)
    with InProcessServer(tmp_path, exchange, rulebook=cup, snapshots=True) as server:
        holder, waiter = invited(server), invited(server)
        apple = holder.enter(symbol="AAPL", qty="10", stop="150")["position"]
        holder.enter(symbol="MSFT", qty="5", stop="380")
        waiter.enter(symbol="AAPL", qty="10", price="160", stop="120")

        world.jump_to("2026-03-02T22:00:00Z")
        wait_for(lambda: "closed_until" in server.market("AAPL", "yahoo"))
        error = refused(holder.post(f"/api/positions/{apple['id']}/close"), 422, "market_closed")
        assert "2026-03-03T14:30:00" in error["message"]

        exchange.split("AAPL", 4, 1)
        exchange.open_at("MSFT", "360")
        world.jump_to("2026-03-03T14:30:20Z")
        seen(server, "AAPL", "yahoo", 50)
        holder.finished_trade()
        assert exits(holder) == {"MSFT": ("stop", 360)}
        (order,) = wait_for(lambda: [each for each in waiter.orders() if D(each["qty"]) == 40])
        assert (order["status"], D(order["price"]), D(order["stop"])) == ("waiting", 40, 30)
        for trader, kind in ((holder, "position.split"), (waiter, "order.split")):
            events = accepted(trader.get("/api/events", after=0))["events"]
            assert [each["data"]["numerator"] for each in events if each["type"] == kind] == [4]
        account = holder.me()
        (apple,) = account["positions"]
        assert [D(apple[name]) for name in ("qty", "entry_price", "stop")] == [40, 50, D("37.5")]
        # Two entry fees of 2, and Microsoft's 5 x 40 with its exit fee.
        assert D(account["equity"]) == 10_000 - 4 - 200 - D("1.8") == D("9794.2")
        wait_for(lambda: D("9794.2") in first_agents_marks(server), "a mark after the split")
        assert all(9794 < equity <= 10_000 for equity in first_agents_marks(server))

        exchange.price("yahoo", "AAPL", "55")
        seen(server, "AAPL", "yahoo", 55)
        world.jump_to(END)
        wait_ended(server)
        assert exits(holder)["AAPL"] == ("ended", 55)
        assert D(holder.me()["equity"]) == 10_000 - 4 - 200 - D("1.8") + 40 * 5 - D("2.2")
        assert [order["cancel_reason"] for order in waiter.orders()] == ["ended"]
        refused(holder.order(**ETH), 422, "season_over")
        assert "Balance       9992\n" in verified(server, holder)
        verified(server, waiter, "--rulebook", cup)


def test_nothing_trades_before_the_start_and_an_end_that_was_missed_closes_at_its_own_prices(
    tmp_path, world, exchange, cup
):
    with InProcessServer(tmp_path, exchange, rulebook=cup, snapshots=True) as server:
        trader = invited(server)
        refused(trader.order(**ETH), 422, "not_started")
        world.jump_to("2026-03-03T23:00:00Z")
        wait_for(lambda: trader.order(**ETH).is_success, "the start")
        entered(trader, symbol="SOL", qty="1", stop="90")
        server.kill()

        end_ms = from_rfc3339(END)
        exchange.set_candle("binance", "SOLUSDT", end_ms - 600_000, 100, 100, 85, 99)
        exchange.set_candle("binance", "ETHUSDT", end_ms - 1, 3001, 3100, 3001, 3080)
        world.jump_to(end_ms + 600_000)
        exchange.quote("binance", "ETHUSDT", "2600", "2602")
        server.start(until="ready")
        wait_ended(server)
        assert exits(trader) == {"ETHUSDT": ("ended", 3080), "SOLUSDT": ("stop", 90)}
        verified(server, trader)


def test_roles_apart_show_and_fill_one_price_across_a_takeover(tmp_path, cup, postgres_url, redis_url):
    with ContestExchange() as exchange, ExitStack() as stack:
        exchange.set_clock(MONDAY)
        exchange.quote("binance", "ETHUSDT", "3000", "3002")
        env = exchange.env | {"LEAGUE_DATABASE_URL": postgres_url, "LEAGUE_REDIS_URL": redis_url}
        league = stack.enter_context(Topology(tmp_path, env, "--rulebook", str(cup), apis=1))
        (api,) = league.apis
        quick, slow = invited(api), invited(api)
        snapshot_id, prices = snapshot_of(api)
        assert paid(quick.enter(**ETH, snapshot_id=snapshot_id))[0] == prices["ETHUSDT"] == 3001
        exchange.quote("binance", "ETHUSDT", "3050", "3052")
        league.engines[0].kill()
        assert paid(entered(slow, **ETH, snapshot_id=snapshot_id, client_order_id="once"))[0] == 3001
        seen(api, "ETH", "binance", 3050)
        assert D(api.market("ETH", "binance")["cycle_price"]) == 3001
