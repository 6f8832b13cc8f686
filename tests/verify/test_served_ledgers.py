"""Ledgers from a running league that between them hold every type of entry, and forgeries of them."""

import copy
import json
import re
from decimal import Decimal
from hashlib import sha256
from types import SimpleNamespace

import pytest
from sqlmodel import update

from app.engine.events import EVENT_TYPES
from app.engine.times import DAY_MS
from app.store.tables.agents import AgentRow
from tests.support.inprocess import running_league
from tests.support.ledgers import as_lines, entries_in, rehashed, store_of, verify
from tests.support.server import ROOT, accepted, wait_for
from tests.support.services import free_port


def finished(trader, count):
    wait_for(lambda: len(trader.trades()) == count, f"{count} finished trades")


def trade_in_every_way(trader, exchange):
    def settlement():
        at_ms = exchange.now_ms() + 200
        exchange.announce_funding("bybit", "BTCUSDT", at_ms)
        wait_for(lambda: exchange.now_ms() > at_ms + 300)
        return at_ms

    order = trader.enter(price="99000")["order"]
    accepted(trader.delete(f"/api/orders/{order['id']}"))
    trader.enter(price="99900", target="104000", max_risk="100")
    wait_for(lambda: exchange.trade("bybit", "BTCUSDT", "99899.9") and trader.me()["positions"])
    position = trader.me()["positions"][0]
    accepted(trader.post(f"/api/positions/{position['id']}/add", qty="0.011", why="adding"))
    accepted(trader.patch(f"/api/positions/{position['id']}", stop="97500"))
    settled_ms = settlement()
    trader.close(position, qty="0.005")
    exchange.quote("bybit", "BTCUSDT", "104000.1", "104000.2")
    finished(trader, 1)
    exchange.settle_funding("bybit", "BTCUSDT", settled_ms, "0.0001")

    trader.enter(symbol="ETH", venue="hyperliquid", side="sell", qty="0.1", type="breakout", price="2990", stop="3050")
    exchange.quote("hyperliquid", "ETH", "2989", "2989.1")
    wait_for(lambda: trader.me()["positions"])
    exchange.quote("hyperliquid", "ETH", "3060", "3060.1")
    finished(trader, 2)
    for number in range(14):
        position = trader.enter(symbol="SOL", qty="1", stop="90")["position"]
        exchange.quote("bybit", "SOLUSDT", 100 + number % 3, f"{100 + number % 3}.01")
        trader.close(position)
    wait_for(lambda: trader.trades()[-1]["funding"] != "0", "the late funding")


def lose_everything(trader, exchange):
    order = trader.enter(symbol="LINK", qty="1", price="14", stop="13")["order"]
    accepted(trader.patch(f"/api/orders/{order['id']}", price="14.1"))
    accepted(trader.post("/api/alerts", symbol="ADA", below="0.48"))
    trader.enter(symbol="XRP", qty="15000", stop="1.999")
    trader.enter(symbol="ADA", qty="15000", stop="0.499")
    exchange.quote("bybit", "ADAUSDT", "0.47", "0.4701")
    wait_for(lambda: trader.me()["status"] == "halted")
    exchange.quote("bybit", "XRPUSDT", "1.8", "1.8001")
    wait_for(lambda: trader.me()["status"] == "bust")


def score_now_on(server):
    assert server.run("nightly").returncode == 0


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("league")) as server:
        trader, loser, exchange = server.join(), server.join(), server.exchange
        trade_in_every_way(trader, exchange)
        lose_everything(loser, exchange)
        server.kill()
        server.world.jump(DAY_MS / 1000)
        with store_of(server) as database, database.writing() as session:
            session.exec(update(AgentRow).values(last_seen_ms=0))
        score_now_on(server)
        server.start()
        wait_for(lambda: server.http.get(f"/api/agents/{trader.slug}").json()["status"] == "frozen")
        accepted(trader.post("/api/me/resume"))
        trader.close(trader.enter(symbol="SOL", qty="1", stop="90")["position"])
        trader.enter(symbol="SOL", qty="1", stop="90")
        # A position counts as open only if it began before the cut-off.
        server.world.advance(1)
        score_now_on(server)
        trader.close(trader.enter(symbol="LINK", qty="1", stop="14")["position"])
        path = f"/api/agents/{trader.slug}"
        text = server.http.get(f"{path}/ledger").text
        yield SimpleNamespace(
            server=server,
            trader=trader,
            loser=loser,
            url=f"{server.url}{path}/ledger",
            text=text,
            entries=entries_in(text),
            lost=entries_in(server.http.get(f"/api/agents/{loser.slug}/ledger").text),
            scores=server.http.get(f"{path}/scores").json(),
        )


@pytest.fixture
def check(tmp_path):
    def run(content, *options):
        content = as_lines(content) if isinstance(content, list) else content
        (path := tmp_path / "ledger.jsonl").write_bytes(content.encode() if isinstance(content, str) else content)
        return verify(path, *options)

    return run


def failed(result, *words):
    assert result.exit_code == 1, result.output
    assert all(word in result.output for word in words), result.output


def test_every_type_of_entry_verifies_at_its_address(league):
    assert {entry["type"] for entry in league.entries + league.lost} == set(EVENT_TYPES) - {
        "position.split",
        "order.split",
    }
    for trader in (league.loser, league.trader):
        me = trader.me()
        result = verify(f"{league.server.url}/api/agents/{trader.slug}/ledger", "--head", me["head"]["hash"])
        assert result.exit_code == 0, result.output
        assert f"Balance       {me['balance']}\n" in result.output
        assert "cannot prove that the quotes were real" in result.output
        assert ", agrees" in result.output
    published = league.scores["scores"][0]
    assert (published["trades"], published["trading_days"] > 1, len(published["open_quotes"])) == (17, True, 1)
    assert "Trades        18\n" in result.output


def test_the_example_in_scoring_md_is_a_ledger(check):
    page = (ROOT / "scoring.md").read_text()
    line, hashed = re.search("```jsonl\n(.*?)\n```.*?printf %s '(.*?)'", page, re.DOTALL).groups()
    result = check(line, "--head", sha256(hashed.encode()).hexdigest())
    assert result.exit_code == 0, result.output


def test_the_route_gives_any_part(league):
    part = league.server.http.get(league.url, params={"after": 3, "limit": 4})
    assert entries_in(part.text) == league.entries[3:7]
    assert league.server.http.get(league.url, params={"after": 10**6}).text == ""
    assert "adding" not in league.text


def test_a_changed_dropped_or_swapped_entry_is_named(league, check):
    entries = league.entries
    failed(check(league.text.replace('"99899.9"', '"99899.8"')), "entry 5 (line 5)", "changed")
    failed(check(entries[:5] + entries[6:]), "entry 6 ", "missing")
    failed(check([*entries[:5], entries[6], entries[5], *entries[7:]]), "entry 6 ", "out of order")
    failed(check(entries[1:]), "entry 1 ")
    failed(check(entries + entries[-1:]), f"entry {len(entries) + 1} ")
    replaced = rehashed([*entries[:1], entries[1] | {"at": "2026-01-01T00:00:00.000Z"}])
    failed(check(replaced + entries[2:]), "entry 3 ", "prev")


def test_only_a_saved_head_shows_a_cut_or_a_consistent_rewrite(league, check):
    entries = league.entries
    assert check(entries, "--head", entries[4]["hash"].upper()).exit_code == 0
    rewritten = rehashed([entries[0] | {"at": "2026-01-01T00:00:00.000Z"}, *entries[1:]])
    for forged in (entries[:-1], entries[:-3], rewritten):
        assert check(forged).exit_code == 0
        failed(check(forged, "--head", entries[-1]["hash"]), "cut or rewritten")


def figures(value, path=()):
    for key, inner in value.items():
        if isinstance(inner, dict):
            yield from figures(inner, (*path, key))
        elif key in FIGURES:
            yield (*path, key)


FIGURES = {"capital", "qty", "price", "fee", "fee_rate", "slippage", "risk", "profit", "rate", "amount"}
FIGURES |= {"entry_price", "exit_price", "pnl", "fees", "funding", "r"}


def test_a_forger_who_alters_any_figure_and_hashes_again_is_caught_at_that_entry(league, check):
    # The first two trades, without the waiting orders, whose figures are only tested once they fill.
    entries = league.entries[:16] + [each for each in league.entries[16:] if each["type"] == "funding.booked"]
    forgeries = 0
    for entry in entries:
        if entry["type"] in ("order.waiting", "order.cancelled"):
            continue
        for *path, name in figures(entry["data"]):
            forged = copy.deepcopy(league.entries[: entry["seq"]])
            place = forged[-1]["data"]
            for key in path:
                place = place[key]
            place[name] = str(Decimal(place[name]) + Decimal("0.001"))
            failed(check(rehashed(forged)), f"entry {entry['seq']} ")
            forgeries += 1
    assert forgeries > 60


def first(entries, kind, order_type=None):
    found = (each for each in entries if each["type"] == kind)
    return next(each for each in found if order_type is None or each["data"]["order"]["type"] == order_type)


def test_forgeries_that_add_up_still_break_a_rule(league, check):
    def forge(order_type, **changes):
        entries = copy.deepcopy(league.entries)
        first(entries, "order.filled", order_type)["data"]["order"]["fill"].update(changes)
        return check(rehashed(entries))

    failed(forge("limit", through="99900"), "strictly through")
    failed(forge("limit", fee_rate="0", fee="0"), "open/2", "maker fee")
    failed(forge("stop", bid="3040", ask="3040", price="3040.608"), "had not reached")
    failed(check(rehashed([*league.entries, first(league.entries, "funding.booked")])), "already booked")
    wider = copy.deepcopy(league.entries)
    first(wider, "position.amended")["data"]["stop"] = "50000"
    failed(check(rehashed(wider)), "more than its risk")
    solvent = copy.deepcopy(league.lost)
    first(solvent, "account.bust")["data"]["equity"] = "-1"
    failed(check(rehashed(solvent)), "its equity")


def test_an_operators_own_rulebook_is_checked_once_it_is_given(league, check, tmp_path):
    entries = rehashed(entries_in(league.text.replace("open/2", "club/2")))
    result = check(entries)
    assert (result.exit_code, "club/2 is not known" in result.output) == (0, True)
    rules = (ROOT / "app/rulebooks/open.toml").read_text().replace('"open"', '"club"')
    (path := tmp_path / "club.toml").write_text(rules)
    assert "Warning" not in check(entries, "--rulebook", path).output
    path.write_text(rules.replace("0.00045", "0.0005"))
    failed(check(entries, "--rulebook", path), "taker fee")


def test_a_published_score_must_be_what_the_ledger_gives(league, check, tmp_path):
    (path := tmp_path / "scores.json").write_text(json.dumps(league.scores))
    assert ", agrees" in check(league.text, "--scores", path).output
    failed(check(league.entries[:20], "--scores", path), "no such entry")
    for name in ("trades", "average_r", "skill", "range_high", "skill_with_open", "evidence"):
        scores = copy.deepcopy(league.scores)
        scores["scores"][0][name] += 1 if name == "trades" else 1e-6
        path.write_text(json.dumps(scores))
        failed(check(league.text, "--scores", path), f"its {name} is")


SAVINGS = {
    "crlf and bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "indented": lambda text: "\n\n".join(json.dumps(each, indent=4) for each in entries_in(text)),
    "one list": lambda text: json.dumps(entries_in(text), indent=50),
    "keys reversed": lambda text: as_lines(dict(reversed(each.items())) for each in entries_in(text)),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_how_a_copy_was_saved_changes_nothing(league, check, saving):
    result = check(SAVINGS[saving](league.text))
    assert (result.exit_code, result.output) == (0, check(league.text).output)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "there is none"),
        (b"<html>\x1b[2J", "'<html>\\x1b[2J' where a JSON object"),
        (b"\xff\xfe\x00", "line 1"),
        (b'{"seq": 1', "cut short"),
        (b'{"seq": 1}', "missing required field"),
        (b'{"seq": 1, "seq": 2}', "a key twice"),
        (b'{"seq": NaN}', "bare number"),
        (b'{"a":' * 100_000, "too deeply"),
        (b'{"error": {"message": "There is no agent."}}', "There is no agent."),
    ],
    ids=range(9),
)
def test_what_is_no_ledger_gets_its_cause(check, content, cause):
    failed(check(content), "entry 1", cause)


def test_what_cannot_be_had_says_nothing_against_the_ledger(league, tmp_path):
    for arguments, cause in [
        ([tmp_path / "absent"], "Cannot read"),
        ([tmp_path], "Cannot read"),
        ([f"http://127.0.0.1:{free_port()}/ledger"], "Cannot fetch"),
        ([f"{league.server.url}/api/agents/nobody/ledger"], "404. There is no agent"),
        ([league.url, "--head", "17"], "64 hexadecimal digits"),
        ([league.url, "--scores", league.url], "does not hold an agent's scores"),
        ([league.url, "--rulebook", tmp_path / "absent"], "Cannot read the rulebook"),
    ]:
        result = verify(*arguments)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.output
