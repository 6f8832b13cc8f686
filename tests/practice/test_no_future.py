"""Nothing after a run's time shows in any reply, and a masked run shows nothing real."""

import json
import re

import pytest

from app.engine.codec import encode
from app.engine.times import DAY_MS, HOUR_MS, INTERVALS_MS, from_rfc3339, rfc3339
from app.operations.registry import OPERATIONS
from app.practice.episode import MASKED_STEP, Episode, EpisodeMarket
from app.practice.run import setup_of
from app.rulebooks import load_rulebook
from app.store.queries.agents import Agent
from tests.support.inprocess import running_league
from tests.support.practice import FIRST_MS, Player, changed_after, simulated, store_history
from tests.support.server import accepted

START_MS = FIRST_MS + 2 * DAY_MS
# Funding is settled at this very minute.
NOW_MS = START_MS + 8 * HOUR_MS
HISTORY = simulated().between(FIRST_MS, FIRST_MS + 3 * DAY_MS + 9 * HOUR_MS)
PAGES = ("/", "/llms.txt", "/agents/{slug}/decisions", "/agents/{slug}/updates", "/agents/{slug}/trades/{trade}")


@pytest.fixture(scope="module")
def trader(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("future")) as server:
        trader = server.join("Seer")
        trader.server = server
        yield trader


def read_everything(player, values):
    """Every GET operation of a run, so that one which is added later is covered too."""
    symbol, replies = player.markets[0], {}
    values = {"slug": player.slug, "agent": player.slug, "symbol": symbol, "interval": "1m", **values}
    for operation in OPERATIONS:
        if operation.in_run and not operation.writes:
            fields = operation.input.model_fields
            query = {name: values[name] for name in fields if fields[name].is_required()}
            path = re.sub(r"{(\w+)}", lambda name, query=query: query.pop(name[1]), operation.paths[0])
            replies[operation.name] = player.get(path, **query).text
    for interval in INTERVALS_MS:
        spans = ({"end": "2099-01-01"}, {"start": player.run["now"]}) if interval in ("1m", "4h") else ()
        for span in ({}, *spans):
            reply = player.get("/api/candles", symbol=symbol, interval=interval, limit=12, **span)
            replies[f"candles {interval} {[*span]}"] = json.dumps(accepted(reply))
    for interval in ("1h", "5m"):
        replies[f"snapshot {interval}"] = player.get(
            "/api/snapshot", symbols=symbol, interval=interval, minute_bars=9
        ).text
    for path in PAGES:
        replies[path] = player.get(path.format(**values)).text
    replies["dry run"] = player.order(symbol=symbol, stop=1, risk=10, dry_run=True).text
    replies["too small"] = player.order(symbol=symbol, stop=1, qty="1e-9").text
    return replies


def play(trader, history, start_ms, now_ms, masked):
    """The replies before the run's end, and after it, without the run's random names."""
    store_history(trader.server, history)
    player = Player(trader, start=rfc3339(start_ms), seed=3, masked=masked, symbols="BTC,SOL")
    held = player.buy(stop=0.9, why="Held")
    stopped = player.buy(1, stop=0.9995, target=1.01)["position"]
    moved = [player.advance((now_ms - start_ms) / 1000)] if now_ms > start_ms else []
    accepted(player.post("/api/decisions", action="hold"))
    values = {"order_id": held["order"]["id"], "position_id": held["position"]["id"], "trade": stopped["id"]}
    before = {"commands": json.dumps([player.run, held, moved]), **read_everything(player, values)}
    after = {"result": json.dumps(player.finish()), **read_everything(player, values)}
    secrets = re.compile("|".join([player.root, player.key, player.run["id"]]))
    return [{name: secrets.sub("", text) for name, text in replies.items()} for replies in (before, after)]


@pytest.mark.parametrize(("start_ms", "now_ms"), [(START_MS, NOW_MS), (FIRST_MS, FIRST_MS)], ids=["later", "first bar"])
@pytest.mark.parametrize("masked", [False, True])
def test_changing_every_later_price_changes_no_reply(trader, masked, start_ms, now_ms):
    same = play(trader, HISTORY, start_ms, now_ms, masked)
    other = play(trader, changed_after(HISTORY, now_ms), start_ms, now_ms, masked)
    for replies, others in zip(same, other, strict=True):
        assert [name for name in replies if replies[name] != others[name]] == []
    if masked:
        check_nothing_is_real(same[0])


def check_nothing_is_real(replies):
    real = {str(each.close) for market in HISTORY.series for each in HISTORY.bars(market)}
    for name, text in replies.items():
        assert not re.search(r"BTC|ETH|SOL|2025|Jun\b|\b17[45]\d{10}\b", text), name
        assert not real & set(re.findall(r'"(?:open|high|low|close|bid|ask|price)": ?"([\d.]+)"', text)), name


def test_the_changed_future_does_show_a_minute_later(trader):
    def bid(history):
        store_history(trader.server, history)
        player = Player(trader, start=rfc3339(NOW_MS), symbols="BTC")
        player.advance(60)
        return player.market()["bid"]

    assert bid(HISTORY) != bid(changed_after(HISTORY, NOW_MS))


def test_a_later_snapshot_cannot_be_asked_for_by_its_id(trader):
    store_history(trader.server, HISTORY)
    ahead, behind = (Player(trader, seed=5, symbols="BTC") for _ in range(2))
    first = accepted(ahead.get("/api/snapshot"))
    ahead.advance()
    later = accepted(ahead.get("/api/snapshot"))
    assert accepted(ahead.get("/api/snapshot", id=first["id"])) == first != later
    assert behind.get("/api/snapshot", id=later["id"]).status_code == 404


def test_revealed_undoes_the_mask(trader):
    store_history(trader.server, HISTORY)
    player = Player(trader, seed=11)
    candles = {
        key: accepted(player.get("/api/candles", symbol=key, interval="1h"))["candles"] for key in player.markets
    }
    revealed = player.finish()["revealed"]
    shift_ms = revealed["shift_days"] * DAY_MS
    assert (revealed["shift_days"] % 7, from_rfc3339(revealed["start"]) + shift_ms) == (
        0,
        from_rfc3339(player.run["now"]),
    )
    assert {each["market"] for each in revealed["markets"]} == HISTORY.series.keys()
    for market in revealed["markets"]:
        real = {bar.start_ms: bar for bar in HISTORY.bars(market["market"], HOUR_MS)}
        assert len(candles[market["shown_as"]]) >= 48
        for candle in candles[market["shown_as"]]:
            bar = real[from_rfc3339(candle["time"]) - shift_ms]
            assert float(candle["low"]) / float(market["price_factor"]) == pytest.approx(float(bar.low), rel=1e-5)
            assert float(candle["volume"]) / float(market["volume_factor"]) == pytest.approx(float(bar.volume))


def test_a_contests_rulebook_names_no_market_in_a_masked_run():
    market = EpisodeMarket("kraken:BTC/USD", "kraken:ASSET1", FIRST_MS, FIRST_MS, MASKED_STEP, MASKED_STEP)
    episode = Episode(1, START_MS, DAY_MS, "recorded prices", (market,), is_masked=True)
    rules = load_rulebook("hold-challenge")
    assert "BTC and ETH" in rules.description
    shown = setup_of(episode, rules, Agent(7, "seer", "Seer", False, False, 0, True)).identity
    assert not re.search("BTC|ETH", encode(shown).decode())
