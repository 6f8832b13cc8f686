"""Reviews, lists of trades and lists of decisions, through a served league."""

from decimal import Decimal as D

import numpy as np
import pytest

from app.engine.prices import Instrument
from app.engine.times import MINUTE_MS, floor_ms, from_rfc3339
from app.market.series import Series
from app.store.queries import reviews
from app.store.queries.price_history import save_series
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import store_of
from tests.support.mcp_calls import tool_reply
from tests.support.server import accepted, wait_for

# Past the background job's next round.
ROUND_S = 310


@pytest.fixture
def league(tmp_path, world, exchange, store_url):
    env = {"LEAGUE_DATABASE_URL": store_url, "LEAGUE_VENUES": "bybit", "LEAGUE_HISTORY_DAYS": "0"}
    with InProcessServer(tmp_path, exchange, env) as server:
        yield server


def review(trader):
    own = accepted(trader.get("/api/me/review"))
    public = accepted(trader.get(f"/api/agents/{trader.slug}/review"))
    assert public == own | {"untrusted": public["untrusted"]}
    return own


def groups(reviewed, split):
    return {group["name"]: group["trades"] for group in reviewed["by"][split]}


def test_a_review_is_current_before_and_after_its_checkpoint(league, exchange, monkeypatch):
    monkeypatch.setattr(reviews, "_ENTRIES_IN_A_STEP", 11)
    trader, other = league.join(), league.join()
    assert (review(trader)["trades"], review(trader)["findings"]) == (0, [])
    own, foreign = (
        accepted(each.post("/api/decisions", action="buy", confidence=0.75))["decision"]["id"]
        for each in (trader, other)
    )
    position = trader.enter(strategy="swing", decision_id=own)["position"]
    settled_ms = exchange.now_ms() + 300
    exchange.mark("bybit", "BTCUSDT", "100000")
    exchange.announce_funding("bybit", "BTCUSDT", settled_ms)
    league.world.advance(1)
    trader.close(position)
    trader.close(trader.enter(side="sell", stop="102000", decision_id=foreign)["position"])

    first = review(trader)
    # Four fills of 0.01 at 0.02% past quotes of 100000 and 100000.1, twice each.
    assert D(first["costs"]["slippage"]) == D("0.01") * D("0.0002") * D("400000.2")
    assert D(first["costs"]["fees"]) == sum(D(trade["fees"]) for trade in trader.trades())
    assert D(first["costs"]["gross"]) == D("-0.002")
    assert first["findings"] == ["Fees took $2.20 of your $3.00 loss.", "Slippage took $0.80 of your $3.00 loss."]
    assert (groups(first, "side"), groups(first, "strategy")) == ({"long": 1, "short": 1}, {"swing": 1, None: 1})
    assert [(band["trades"], band["confidence"], band["win_rate"]) for band in first["confidence"]] == [(1, 0.75, 0)]
    with monkeypatch.context() as patch:
        patch.setattr("app.leaderboard.reviews.WORTH_SAVING", 0)
        assert review(trader) == first

    exchange.settle_funding("bybit", "BTCUSDT", settled_ms, "0.001")
    wait_for(lambda: trader.trades()[1]["funding"] == "1", "the late funding", timeout_s=120)
    funded = review(trader)
    costs, average_r = funded["costs"], sum(trade["r"] for trade in trader.trades()) / 2
    assert (costs["funding"], costs["gross"], funded["trades"]) == ("1", "-0.002", 2)
    assert costs["gross_r"] - costs["fees_r"] - costs["slippage_r"] - costs["funding_r"] == pytest.approx(
        average_r, abs=1e-6
    )

    assert league.run("admin", "hide", position["id"], "--strategy").returncode == 0
    assert groups(review(trader), "strategy") == {None: 2}
    assert league.run("admin", "unhide", position["id"], "--strategy").returncode == 0
    assert len(accepted(trader.get("/api/trades", strategy="swing"))["trades"]) == 1
    assert review(trader) == funded == tool_reply(league, "get_review", key=trader.key)

    # More than a reader takes in one step.
    for _ in range(8):
        trader.close(trader.enter()["position"])
    assert groups(review(trader), "hold") == {"under 5m": 10}


def test_excursions_come_with_the_bars(league):
    trader = league.join()
    position = trader.enter()["position"]
    start_ms = floor_ms(from_rfc3339(position["opened_at"]), MINUTE_MS)
    league.restart(down_s=120)
    trader.close(position)
    league.restart(down_s=60)
    assert (trader.trades()[0]["mfe_r"], review(trader)["excursions"]["trades"]) == (None, 0)

    btc = Instrument("bybit", "BTCUSDT", *[D(1)] * 4)
    ticks = np.array([[100000, high, low, 100000] for high, low in ((105000, 1), (101000, 99000), (105000, 1))])
    series = Series(btc, start_ms + MINUTE_MS * np.arange(3), ticks, np.ones(3))
    with store_of(league) as database, database.writing() as session:
        save_series(session, series, "simulated prices")
    entry, risk = float(position["entry_price"]), float(position["risk"])
    expected = pytest.approx(((101000 - entry) * 0.01 / risk, (entry - 99000) * 0.01 / risk), abs=1e-6)
    for _ in ("measured for the reader", "and then by the job"):
        exported = accepted(trader.get("/api/export/trades", agent=trader.slug, format="json"))
        for shown in (trader.trades()[0], review(trader)["excursions"], exported[0]):
            assert (shown["mfe_r"], shown["mae_r"]) == expected
        league.restart(down_s=ROUND_S)


def test_the_filters_of_trades_and_the_list_of_decisions(league):
    trader = league.join()
    trader.close(trader.enter(strategy="a")["position"])
    trader.close(trader.enter(side="sell", stop="102000")["position"], strategy="b%")
    # The reviews now hold the first two trades, and not the third.
    league.restart()
    trader.close(trader.enter(symbol="ETH", stop="2900", qty="0.1", strategy="a")["position"], strategy="b%")
    third, second, first = trader.trades()

    def listed(**filters):
        return accepted(trader.get("/api/trades", **filters))["trades"]

    assert listed(symbol="btc") == listed(symbol="bybit:BTCUSDT") == [second, first]
    assert (listed(side="sell"), listed(strategy="a"), listed(strategy="b%")) == ([second], [third, first], [second])
    assert listed(**{"from": second["closed_at"], "to": third["closed_at"]}) == [second]
    assert listed(symbol="ETH", side="short") == listed(to="2020-01-01") == []
    page = accepted(trader.get("/api/trades", side="long", limit=1))
    assert page["trades"] + listed(side="long", cursor=page["next"]) == [third, first]
    asked = {"key": trader.key, "from": second["closed_at"], "symbol": "BTC"}
    assert tool_reply(league, "list_trades", **asked)["trades"] == [second]
    for field, filters in (
        ("symbol", {"symbol": "BTX"}),
        ("from", {"from": "May"}),
        ("to", {"from": "2026-01-02", "to": "2026-01-01"}),
    ):
        assert trader.get("/api/trades", **filters).json()["error"]["field"] == field

    logged = [accepted(trader.post("/api/decisions", action=action))["decision"] for action in ("hold", "buy")]
    accepted(league.join().post("/api/decisions", action="sell"))
    page = accepted(trader.get("/api/decisions", limit=1))
    rest = tool_reply(league, "list_decisions", key=trader.key, cursor=page["next"])
    assert (page["decisions"] + rest["decisions"], rest["next"]) == (logged[::-1], None)
