"""Each format from its start to its archive: the six shipped models, on loopback sources and a loopback provider.

Expected figures are worked out here in fractions, from the scripted prices and the format's published terms.
"""

import asyncio
import io
import json
import re
import zipfile
from contextlib import ExitStack, chdir, redirect_stdout
from decimal import Decimal
from fractions import Fraction

import pytest
from typer.testing import CliRunner

from agents_house.runner.roster_file import read_roster
from agents_house.runner.run import run_roster
from app.cli.house import house
from app.cli.main import league
from tests.support.callers import admin
from tests.support.contest_exchange import ContestExchange
from tests.support.inprocess import InProcessServer, World
from tests.support.provider import HOLD, INPUT_TOKENS, OUTPUT_TOKENS, LoopbackProvider
from tests.support.server import ROOT, accepted, wait_for

# Each contestant's slug, its model, and dollars per million input and output tokens. They join in this order.
MODELS = {
    "kimi-k2-6": ("kimi-k2.6", "0.95", "4"),
    "minimax-m2-5": ("MiniMax-M2.5", "0.3", "1.2"),
    "claude-sonnet-4-6": ("claude-sonnet-4-6", "3", "15"),
    "grok-4-3": ("grok-4.3", "1.25", "2.5"),
    "gemini-3-1-pro": ("gemini-3.1-pro-preview", "2", "12"),
    "gpt-5-2": ("gpt-5.2", "1.75", "14"),
}
KIMI, MINIMAX, CLAUDE, GROK, GEMINI, GPT = MODELS
KEYS = {f"{name}_API_KEY": "k" for name in ("MOONSHOT", "MINIMAX", "ANTHROPIC", "XAI", "GEMINI", "OPENAI")}
# A Monday, on which New York opens at 14:30.
DAY = "2025-03-03"


class Contest:
    def __init__(self, stack, folder, rulebook, at, roster=""):
        self.folder, self.world = folder, stack.enter_context(World(f"{DAY}T{at}Z"))
        self.exchange = stack.enter_context(ContestExchange(world=self.world))
        self.provider = stack.enter_context(LoopbackProvider())
        # So that a move of the clock is no outage.
        (folder / "cup.toml").write_text(f'name = "cup"\n{rulebook}\n[freshness]\nstale_after_ms = 3600000')
        server = InProcessServer(folder, self.exchange, rulebook=folder / "cup.toml", snapshots=True)
        self.server = stack.enter_context(server)
        self.invite = admin(server, "invite", "--house", "--uses", "7")
        shipped = CliRunner().invoke(house, ["roster", "--models"]).stdout
        local = re.sub(r'base_url = ".*"', f'base_url = "{self.provider.url}/v1"', shipped)
        (folder / "roster.toml").write_text(local + roster)

    def get(self, path, **params):
        return accepted(self.server.http.get(path, params=params))

    def quote(self, market, mid, half_spread="0"):
        venue, symbol = market.split(":")
        bid, ask = Decimal(mid) - Decimal(half_spread), Decimal(mid) + Decimal(half_spread)
        self.exchange.quote(venue, symbol.replace("/", ""), bid, ask)
        wait_for(lambda: Decimal(self.server.market(symbol, venue)["bid"] or 0) == bid, f"the quote of {market}")

    def run(self, at=None, **scripts):
        if at is not None:
            self.world.jump_to(f"{DAY}T{at}Z")
            wait_for(lambda: self.server.http.get("/api/snapshot").json().get("at", "") >= f"{DAY}T{at}", "the cycle")
        for slug, script in scripts.items():
            self.provider.script[MODELS[slug][0]] = script
        roster = read_roster(self.folder / "roster.toml", KEYS)
        running = run_roster(self.server.url, roster, self.folder / "state", KEYS, invite=self.invite, cycles=1)
        with self.server.on_its_machine():
            asyncio.run(asyncio.wait_for(running, 60))

    def slowly(self, reply, market, price):
        """Answers only when the fast model has been filled and the market has moved."""

        def answer(handler):
            wait_for(lambda: self.get(f"/api/agents/{KIMI}")["positions"], "the fast model's fill")
            self.quote(market, price)
            handler.complete(json.dumps(reply))

        return answer

    def prompts(self, slug):
        return self.provider.prompts(MODELS[slug][0])

    def step(self, market):
        venue, symbol = market.split(":")
        return Fraction(self.server.market(symbol, venue)["step"])

    def finish(self, at):
        """The final board, and the unpacked archive."""
        self.world.jump_to(f"{DAY}T{at}Z")
        calls = sum(map(len, self.provider.requests.values()))
        self.run()
        assert sum(map(len, self.provider.requests.values())) == calls
        wait_for(lambda: self.get("/api/leaderboard")["final"], "the final result", timeout_s=120)
        admin(self.server, "archive", str(self.folder / "cup.zip"))
        with zipfile.ZipFile(self.folder / "cup.zip") as archive:
            archive.extractall(self.folder / "archive")
        assert [self.server.http.get(path).status_code for path in ("/", "/report", f"/agents/{KIMI}")] == [200] * 3
        assert "Traceback" not in self.server.log
        return self.get("/api/leaderboard")["ranked"]

    def archived(self, path):
        return json.loads((self.folder / "archive" / path).read_text())

    def check_record(self, cycles):
        """The archive has each call as the provider saw it, with its snapshot, and every ledger recomputes."""
        folder = self.folder / "archive"
        snapshots = {
            json.loads(line)["snapshot"]["id"] for line in (folder / "snapshots.jsonl").read_text().splitlines()
        }
        seen = []
        for slug in MODELS:
            calls = [each for each in self.archived(f"agents/{slug}/decisions.json") if each["prompt"]]
            calls.sort(key=lambda each: int(each["id"].removeprefix("dec_")))
            assert [each["prompt"] for each in calls] == self.prompts(slug)
            assert all(each["raw_reply"] for each in calls)
            seen.append(list(dict.fromkeys(each["snapshot_id"] for each in calls)))
            files = [folder / f"agents/{slug}/ledger.jsonl", "--scores", folder / f"agents/{slug}/scores.json"]
            result = CliRunner().invoke(league, ["verify", *map(str, [*files, "--rulebook", folder / "rulebook.json"])])
            assert result.exit_code == 0, result.output
        assert seen == [seen[0]] * len(MODELS)
        assert len(snapshots & set(seen[0])) == cycles

    def reproduced(self):
        """What the guide's script prints in the unpacked archive."""
        script = re.search(r"```python\n(.*?)```", (ROOT / "docs/contests.md").read_text(), re.DOTALL)[1]
        with chdir(self.folder / "archive"), redirect_stdout(io.StringIO()) as printed:
            exec(script, {})
        return [line.split() for line in printed.getvalue().splitlines()]

    def entry_price(self, slug):
        (trade,) = self.get(f"/api/agents/{slug}/trades")["trades"]
        return Decimal(trade["entry_price"]), trade["exit_reason"]


@pytest.fixture
def contest(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments: Contest(stack, tmp_path, *arguments)


def does(action, market, size=None, stop=None):
    return {"actions": [{"action": action, "market": market, "confidence": 0.9, "size": size, "stop": stop}]}


def profit(value, entry, exit_, step, fee=0):
    """Of a position worth `value` at its entry, which is negative for a short. The value includes the entry's fee."""
    entry, exit_ = Fraction(entry), Fraction(exit_)
    qty = abs(value) / (entry * (1 + fee)) // step * step
    return qty * (exit_ - entry) * (1 if value > 0 else -1) - qty * (entry + exit_) * fee


def cost(slug, calls):
    _, input_price, output_price = MODELS[slug]
    return calls * (INPUT_TOKENS * Fraction(input_price) + OUTPUT_TOKENS * Fraction(output_price)) / 10**6


def exactly(fraction):
    return pytest.approx(float(fraction), abs=1e-9)


def test_the_hold_challenge_ranks_by_excess_return_after_the_cost_of_thinking(contest):
    rulebook = f"""extends = "hold-challenge"
        [dates]
        start = {DAY}T12:00:00Z
        end = {DAY}T12:06:00Z
        [ranking]
        min_days = 0"""
    cup, btc, eth = contest(rulebook, "11:50:00"), "kraken:BTC/USD", "kraken:ETH/USD"
    assert (
        cup.server.http.post("/api/agents", json={"name": "Gatecrasher"}).json()["error"]["code"] == "invite_required"
    )
    cup.quote(btc, "100000", "5")
    cup.quote(eth, "3000", "1")
    long_btc = does("BUY", "BTC", 2, 90000)
    first = {
        KIMI: [long_btc],
        CLAUDE: [cup.slowly(long_btc, btc, "101000")],
        MINIMAX: [does("SHORT", "ETH/USD", 1.5, 3300)],
        GROK: [does("open_long", eth, 1, 2900)],
        GEMINI: ["I would rather not say."],
        GPT: [does("BUY", btc, 4.5, 90000)],
    }
    cup.run("12:00:00", **first)
    cup.quote(btc, "102000", "5")
    cup.quote(eth, "2940", "1")
    cup.run("12:03:00", **{MINIMAX: [does("COVER", "ETH")], GPT: [does("SHORT", btc, 4, 110000)]})
    cup.quote(btc, "103000", "5")
    cup.quote(eth, "2850")
    steps = {market: cup.step(market) for market in (btc, eth)}
    board = cup.finish("12:06:00")

    profits = {
        KIMI: profit(200_000, 100_000, 103_000, steps[btc]),
        CLAUDE: profit(200_000, 100_000, 103_000, steps[btc]),
        MINIMAX: profit(-150_000, 3000, 2940, steps[eth]),
        # The price jumped past its stop between two decisions.
        GROK: profit(100_000, 3000, 2850, steps[eth]),
        GEMINI: 0,
        GPT: profit(-400_000, 102_000, 103_000, steps[btc]),
    }
    holding = (Fraction(103_000, 100_000) + Fraction(2850, 3000)) / 2 - 1
    figures = {slug: ((profits[slug] - cost(slug, 2)) / 100_000 - holding) * 100 for slug in MODELS}
    assert sorted(figures, key=figures.get, reverse=True) == [KIMI, CLAUDE, MINIMAX, GEMINI, GPT, GROK]
    expected = [(slug, exactly(figures[slug])) for slug in (KIMI, CLAUDE, MINIMAX, GEMINI, GPT, GROK)]
    assert [(row["slug"], row["cost_adjusted_pct"]) for row in board] == expected
    assert [(row["model_calls"], row["unreadable_calls"]) for row in board] == [
        (2, each == GEMINI) for each, _ in expected
    ]
    assert cup.reproduced() == [[slug, *[f"{float(figures[slug]):.6f}"] * 2] for slug, _ in expected]
    assert cup.entry_price(KIMI) == cup.entry_price(CLAUDE) == (100_000, "ended")
    assert len({cup.prompts(slug)[0] for slug in MODELS}) == 1
    told = ("$100000", "every 3 minutes", "4 times equity", "no fees", "holding BTC and ETH", f"ends at {DAY}T12:06")
    assert [words for words in (*told, "price=100000,") if words not in cup.prompts(KIMI)[0]] == []
    assert "may lose" not in cup.prompts(KIMI)[0]
    cup.check_record(cycles=2)


def test_the_season_ranks_by_return_across_three_venues_and_an_opening_bell(contest):
    rulebook = f"""extends = "season"
        cycle_ms = 600_000
        [dates]
        start = {DAY}T14:20:00Z
        end = {DAY}T14:50:00Z
        [venues.binance]
        symbols = ["ETHUSDT", "SOLUSDT"]
        [venues.hyperliquid]
        symbols = ["HYPE"]
        [venues.yahoo]
        symbols = ["AAPL"]
        stale_after_ms = 3600000"""
    cup = contest(rulebook, "14:10:00", "[models]\nexplore = 2")
    eth, hype, aapl = "binance:ETHUSDT", "hyperliquid:HYPE", "yahoo:AAPL"
    cup.quote(eth, "3000", "1")
    cup.quote(hype, "30", "0.01")
    scan, long_eth = {"explore": ["ETH", "HYPE"]}, does("BUY", "ETH", 1, 2500)
    first = {
        KIMI: [scan, long_eth],
        CLAUDE: [scan, cup.slowly(long_eth, eth, "3050")],
        MINIMAX: [scan, does("SHORT", "HYPE", 0.5, 40)],
        GROK: [scan, does("BUY", "ETH", 1.5, 2500)],
        GEMINI: [scan, does("BUY", "AAPL", 0.8, 150)],
        GPT: [scan, does("BUY", "BTC", 0.5, 90000)],
    }
    cup.run("14:20:00", **first)
    cup.world.jump_to(f"{DAY}T14:35:00Z")
    cup.quote(aapl, "205")
    cup.quote(hype, "31", "0.01")
    second = {slug: [{"explore": ["AAPL"]}, HOLD] for slug in MODELS}
    second[GEMINI][1], second[MINIMAX][1] = does("BUY", "AAPL", 0.8, 150), does("close", "HYPE")
    cup.run("14:40:00", **second)
    cup.quote(eth, "3090", "1")
    cup.quote(aapl, "215")
    steps = {market: cup.step(market) for market in (eth, hype, aapl)}
    board = cup.finish("14:50:00")

    fee = Fraction(1, 1000)
    profits = {
        GEMINI: profit(8000, 205, 215, steps[aapl], fee),
        # A tie goes to the earlier to join.
        KIMI: profit(10_000, 3000, 3090, steps[eth], fee),
        CLAUDE: profit(10_000, 3000, 3090, steps[eth], fee),
        GROK: 0,
        GPT: 0,
        MINIMAX: profit(-5000, 30, 31, steps[hype], fee),
    }
    assert sorted(profits, key=profits.get, reverse=True) == list(profits)
    # BTC, which is only context, never moved.
    holding = (1 + Fraction(3090, 3000)) / 2 - 1
    assert [(row["slug"], row["return_pct"], row["cost_adjusted_pct"]) for row in board] == [
        (slug, exactly(made / 100), exactly(((made - cost(slug, 4)) / 10_000 - holding) * 100))
        for slug, made in profits.items()
    ]
    assert cup.entry_price(KIMI) == cup.entry_price(CLAUDE) == (3000, "ended")
    before, _, after, _ = cup.prompts(GPT)
    assert (f"yahoo are closed until {DAY}T14:30" in before, aapl in before) == (True, False)
    assert ("are closed until" in after, f"{aapl},205," in after) == (False, True)
    assert re.search(r"For context only.*\n.*\nbinance:BTCUSDT,.*\nyahoo:SPY,", before)
    for slug, cause in {GROK: "room for $10000.00", GEMINI: "AAPL is closed", GPT: "shown for context"}.items():
        assert cause in json.dumps([each["reasoning"] for each in cup.archived(f"agents/{slug}/decisions.json")])
    cup.check_record(cycles=2)
