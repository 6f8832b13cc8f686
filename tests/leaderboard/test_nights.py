"""Trading, marking and scoring through a served league, with R worked out here from the quotes."""

import os
from decimal import Decimal
from fractions import Fraction

import pytest
from typer.testing import CliRunner

from app.cli.main import league
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, from_rfc3339, rfc3339
from app.scoring.trades import Trade
from tests.support.inprocess import InProcessServer
from tests.support.scoring import naive_evidence, naive_range
from tests.support.server import accepted, wait_for

QTY, FEE, SLIP = Decimal("0.01"), Decimal("0.00055"), Decimal("0.0002")
ENTRY = Decimal("100000.1") * (1 + SLIP)


def net_at(bid):
    """Of 0.01 BTC bought at an ask of 100000.1 and sold at this bid."""
    price = Decimal(bid) * (1 - SLIP)
    return round((price - ENTRY) * QTY, 8) - round(QTY * ENTRY * FEE, 8) - round(QTY * price * FEE, 8)


def r_at(bid, funding=0):
    return round(Fraction(net_at(bid) - funding) / Fraction(-net_at(98000)), 6)


def restart_at(server, at_ms):
    server.kill()
    server.world.jump_to(at_ms)
    server.start()


def move(exchange, bid):
    exchange.quote("bybit", "BTCUSDT", str(bid), f"{bid}.1")


def trade_to(exchange, trader, bids, **fields):
    for bid in bids:
        position = trader.enter(**fields)["position"]
        move(exchange, bid)
        trader.close(position)
        move(exchange, 100000)


def scores_of(trader, at_least=0):
    def scores():
        return accepted(trader.get(f"/api/agents/{trader.slug}/scores"))["scores"]

    wait_for(lambda: len(scores()) >= at_least, f"{at_least} scores", timeout_s=120)
    return scores()


def as_scored(trades):
    return [
        Trade(from_rfc3339(trade["opened_at"]), from_rfc3339(trade["closed_at"]), round(trade["r"] * 10**6), True)
        for trade in trades
    ]


@pytest.fixture
def today_ms(world):
    """A midnight, with the league's clock some hours after it and well clear of a mark."""
    midnight_ms = (world.now_ms() // DAY_MS + 1) * DAY_MS
    world.jump_to(midnight_ms + 21 * HOUR_MS + 10 * MINUTE_MS)
    return midnight_ms


def test_midnight_is_marked_and_scored_and_missed_ones_are_caught_up(tmp_path, exchange, store_url, today_ms):
    first_day, second_day = [101000, 99000, 104000, 99500] * 2, [102000, 98500, 100500, 103000] * 2
    days = [[r_at(bid) for bid in bids] for bids in (first_day, second_day)]
    env = {"LEAGUE_DATABASE_URL": store_url, "LEAGUE_VENUES": "bybit"}
    with InProcessServer(tmp_path, exchange, env) as server:
        trader, idle = server.join(), server.join()
        trade_to(exchange, trader, first_day, strategy="swing")
        accepted(trader.post("/api/decisions", action="hold", cost="5"))
        board = accepted(server.http.get("/api/leaderboard"))
        assert (board["as_of"], board["ranked"]) == (None, [])
        assert [(row["slug"], row["trades"]) for row in board["sampling"]] == [(trader.slug, 8), (idle.slug, 0)]

        exchange.quote("bybit", "ETHUSDT", "3300", "3300.011")
        restart_at(server, today_ms + DAY_MS - 1500)
        (first,) = scores_of(trader, 1)
        equity = 2000 + sum(map(net_at, first_day))
        gain_pct = float(equity / 20 - 100)
        assert (first["as_of"], first["scheduled"]) == (rfc3339(today_ms + DAY_MS), True)
        assert (first["trades"], first["rank"], first["skill"], first["head"]) == (8, None, None, trader.me()["head"])
        assert Decimal(first["equity"]) == equity
        # BTC is where it was and ETH is up a tenth. The model cost $5 of $2,000.
        assert first["excess_pct"] == pytest.approx(gain_pct - 5)
        assert first["cost_adjusted_pct"] == pytest.approx(gain_pct - 5.25)

        trade_to(exchange, trader, second_day)
        position = trader.enter()["position"]
        server.kill()
        move(exchange, 98100)
        restart_at(server, today_ms + 3 * DAY_MS + 30 * MINUTE_MS)
        third, second, unchanged = scores_of(trader, 3)
        assert unchanged == first
        assert [second["as_of"], third["as_of"]] == [rfc3339(today_ms + day * DAY_MS) for day in (2, 3)]
        assert second["equity"] is None, "the server was down at that midnight"
        assert second["open_quotes"] == [{"position_id": position["id"], "bid": "98100", "ask": "98100.1"}]

        low, high = naive_range(days)
        expected = {
            "rank": 1,
            "level": "Trader",
            "trading_days": 2,
            "average_r": float(sum(map(sum, days)) / 16),
            "skill": float(low),
            "range_high": float(high),
            "skill_with_open": float(naive_range([*days, [r_at(98100)]])[0]),
            "flags": ["provisional", "open_losses"],
            "evidence": pytest.approx(
                naive_evidence(as_scored(trader.trades()), [from_rfc3339(position["opened_at"])])
            ),
            "confirmed": False,
            "crowd": None,
        }
        board = accepted(server.http.get("/api/leaderboard"))
        page = accepted(server.http.get(f"/api/agents/{trader.slug}"))
        for shown in (second, third, board["ranked"][0], page, trader.me()["score"]):
            assert {name: shown[name] for name in expected} == expected
        assert (board["as_of"], list(board["flag_notes"])) == (third["as_of"], ["open_losses", "provisional"])
        assert (page["trade_count"], len(page["trades"]), len(page["positions"])) == (16, 10, 1)
        assert (page["figures"]["model_cost"], page["figures"]["model_cost_basis"]) == ("5", "self-reported")
        assert [(each["strategy"], each["trades"], Decimal(each["pnl"])) for each in page["strategies"]] == [
            (None, 8, sum(map(net_at, second_day))),
            ("swing", 8, sum(map(net_at, first_day))),
        ]
        assert [score["trades"] for score in scores_of(idle)] == [0, 0, 0]


def test_the_command_scores_at_once_and_a_later_run_takes_in_late_funding(tmp_path, exchange, today_ms):
    with InProcessServer(tmp_path, exchange, {"LEAGUE_VENUES": "bybit"}) as server:
        trader = server.join()
        position = trader.enter()["position"]
        settled_ms = exchange.now_ms() + 300
        exchange.mark("bybit", "BTCUSDT", "100000")
        exchange.announce_funding("bybit", "BTCUSDT", settled_ms)
        wait_for(lambda: exchange.now_ms() > settled_ms + 100)
        move(exchange, 101000)
        trader.close(position)

        done = server.run("nightly")
        assert (done.returncode, done.stderr) == (0, "")
        # A cutoff is exclusive, so it is the millisecond after the command's.
        exchange.world.advance(0.001)
        (first,) = scores_of(trader)
        assert (first["scheduled"], first["average_r"]) == (False, float(r_at(101000)))
        assert today_ms + 21 * HOUR_MS < from_rfc3339(first["as_of"]) <= exchange.now_ms()
        assert accepted(server.http.get("/api/leaderboard"))["as_of"] == first["as_of"]

        exchange.settle_funding("bybit", "BTCUSDT", settled_ms, "0.001")
        wait_for(lambda: trader.trades()[0]["funding"] == "1", "the funding")
        restart_at(server, today_ms + DAY_MS + 30 * MINUTE_MS)
        second, unchanged = scores_of(trader, 2)
        assert unchanged == first
        assert (second["scheduled"], second["average_r"]) == (True, float(r_at(101000, funding=1)))
        assert second["head"]["seq"] == first["head"]["seq"] + 1


def test_the_command_makes_no_league_of_a_mistyped_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    done = CliRunner().invoke(league, ["nightly", "--data-dir", str(tmp_path / "typo")])
    assert done.exit_code == 1
    assert "There is no league" in done.stderr
    assert not (tmp_path / "typo").exists()
