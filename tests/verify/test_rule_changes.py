"""A league's rules change under open positions and waiting orders, and its ledgers still verify."""

import json
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

import pytest
from msgspec.structs import replace

from app.engine.codec import encode
from app.engine.engine import Engine
from app.engine.rulebook import Edition, PastEdition, Venue
from app.engine.times import DAY_MS, HOUR_MS, floor_ms, to_datetime
from app.rulebooks import RulebookError, load_rulebook
from app.views.rule_changes import rule_change_notice
from tests.support.callers import admin
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import entries_in, verify
from tests.support.random_league import RandomLeague
from tests.support.released import released_verify
from tests.support.server import accepted, wait_for

OPEN = load_rulebook()


def succeeding(old, at_ms=1000, last_agent=4, **changes):
    figures = {key: getattr(old, key) for key in Edition.__struct_fields__}
    past = PastEdition(**figures, replaced_at=to_datetime(at_ms), last_agent=last_agent)
    return replace(old, version=old.version + 1, earlier_editions=(*old.earlier_editions, past), **changes)


def charging(*rates):
    return dict.fromkeys(OPEN.venues, Venue(*map(Decimal, rates)))


def restart_under(league, rules):
    old, league.engine = league.engine.state, Engine(rules, "simulated")
    for market in old.markets.values():
        league.engine.restore_market(market.state())
    for agent, account in old.accounts.items():
        league.engine.state.restore(account, old.days[agent])


def passes(*arguments):
    checked = verify(*arguments)
    assert checked.exit_code == 0, checked.output
    return checked.output


@pytest.mark.parametrize("on_bars", [False, True])
def test_random_agents_across_many_changes_pay_their_trades_own_costs(tmp_path, on_bars):
    league, rules = RandomLeague(seed=3), OPEN
    for number in range(1, 31):
        league.play(10, on_bars=on_bars)
        rules = succeeding(rules, venues=charging(*(f"0.00{number * k % 17:02}" for k in (3, 5, 7))))
        restart_under(league, rules)
    (tmp_path / "rules.json").write_bytes(encode(rules))
    across = set()
    for text in league.ledgers.values():
        (tmp_path / "ledger").write_text(text)
        assert "Warning" not in passes(tmp_path / "ledger", "--rulebook", tmp_path / "rules.json")
        newest = None
        for entry in entries_in(text):
            trade = entry["data"].get("trade")
            if trade and trade["rulebook"] != newest:
                across.add(trade["exit_reason"])
            newest = entry["data"].get("rulebook") or newest
    assert across >= {"stop", "target", "close"}


def test_a_later_editions_rate_fails_unless_open_trades_were_moved_to_it(tmp_path):
    league, second = RandomLeague(seed=3), succeeding(OPEN, venues=charging("0.002", "0.001", "0.001"))
    league.play(20, on_bars=True)
    restart_under(league, replace(second, earlier_editions=()))
    league.play(60, on_bars=True)
    moved = replace(second, earlier_editions=(replace(second.earlier_editions[0], replaced_at=None),))
    codes = []
    for rules in (second, moved):
        (tmp_path / "rules.json").write_bytes(encode(rules))
        codes.append(set())
        for text in league.ledgers.values():
            (tmp_path / "ledger").write_text(text)
            codes[-1].add(verify(tmp_path / "ledger", "--rulebook", tmp_path / "rules.json").exit_code)
    assert (1 in codes[0], codes[1]) == (True, {0})


def test_funding_follows_the_edition_in_force(tmp_path):
    first = replace(OPEN, fills=replace(OPEN.fills, funding=False))
    league, second = RandomLeague(3, first), succeeding(first, fills=OPEN.fills)
    league.play(20, on_bars=True)
    restart_under(league, second)
    league.play(40, on_bars=True)
    (tmp_path / "rules.json").write_bytes(encode(second))
    funded_editions = set()
    for text in league.ledgers.values():
        (tmp_path / "ledger").write_text(text)
        passes(tmp_path / "ledger", "--rulebook", tmp_path / "rules.json")
        data = [entry["data"] for entry in entries_in(text)]
        opened = {each["order"]["position_id"]: each["rulebook"] for each in data if "risk" in each}
        funded_editions |= {opened[each["position_id"]] for each in data if "settled_ms" in each}
    assert "open/2" in funded_editions


def test_the_notice_is_for_those_who_joined_before_and_lasts_two_weeks():
    second = succeeding(OPEN, at_ms=DAY_MS, capital=Decimal(5000))
    third = succeeding(second, at_ms=3 * DAY_MS, last_agent=6, limits=replace(OPEN.limits, positions=2))
    assert "from open/2 to open/4" in rule_change_notice(third, 4, 15 * DAY_MS - 1)
    assert "What differs: capital, limits." in rule_change_notice(third, 4, 3 * DAY_MS)
    assert "What differs: limits." in rule_change_notice(third, 5, 3 * DAY_MS)
    assert "from open/3 to open/4" in rule_change_notice(third, 4, 15 * DAY_MS)
    assert rule_change_notice(third, 7, 3 * DAY_MS) is None
    assert rule_change_notice(third, 4, 17 * DAY_MS) is None


def test_a_file_cannot_state_a_history(tmp_path):
    (tmp_path / "own.toml").write_text('extends = "open"\nname = "own"\nearlier_editions = []')
    with pytest.raises(RulebookError, match="earlier_editions is not a key"):
        load_rulebook(str(tmp_path / "own.toml"))


def edition(folder, version, *lines, name="open"):
    path = folder / f"{name}-{version}.toml"
    path.write_text("\n".join(['extends = "open"', f'name = "{name}"', f"version = {version}", *lines]))
    return str(path)


def change(server, rulebook):
    assert server.stop() == 0
    server.rulebook = rulebook
    server.start()


def test_two_changes_of_costs_capital_and_scoring(tmp_path, world, exchange, store_url):
    with InProcessServer(tmp_path, exchange, {"LEAGUE_DATABASE_URL": store_url}) as server:
        early = server.join()
        stopped = early.enter()["position"]
        kept = early.enter(symbol="ETH", qty="0.1", stop="2900")["position"]
        early.enter(symbol="SOL", type="limit", price="97", qty="1", stop="90")
        assert early.me()["notice"] is None

        dearer = "venues.bybit = { taker_fee = 0.002, maker_fee = 0.001, slippage = 0.001 }"
        change(server, edition(tmp_path, 3, dearer, "capital = 5000"))
        late = server.join()
        assert ("from open/2 to open/3" in early.me()["notice"], late.me()["notice"]) == (True, None)
        assert {each["loss_at_stop"] for each in early.me()["positions"]} == {stopped["risk"], kept["risk"]}
        exchange.quote("bybit", "SOLUSDT", "96.9", "96.91")
        exchange.quote("bybit", "BTCUSDT", "98000", "98000.1")
        assert (early.finished_trade()["r"], early.finished_trade()["rulebook"]) == (-1, "open/2")
        waited = wait_for(lambda: [each for each in early.me()["positions"] if each["symbol"] == "SOLUSDT"])[0]
        # In at 97 with the new maker fee; out at 90 less the new slippage, 89.91, with the new taker fee.
        assert Decimal(waited["risk"]) == Decimal("7.09") + Decimal("0.097") + Decimal("0.17982")

        change(server, edition(tmp_path, 4, "capital = 3000", "scoring.min_trades = 2", "scoring.resamples = 500"))
        closed = early.close(waited)
        assert (closed["trade"]["rulebook"], "from open/2 to open/4" in closed["notice"]) == ("open/3", True)
        assert Decimal(closed["trade"]["exit_price"]) == Decimal("96.9") * Decimal("0.999")
        assert server.run("nightly").returncode == 0

        for trader, capital in ((early, 2000), (late, 5000)):
            [night] = accepted(trader.get(f"/api/agents/{trader.slug}/scores", limit=1))["scores"]
            for row in (night, trader.me()["score"]):
                assert row["return_pct"] == pytest.approx(float(Decimal(row["equity"]) / capital - 1) * 100)
            assert f"from ${capital:,}" in trader.get(f"/agents/{trader.slug}").text
        page = server.http.get("/rules").text
        assert all(text in page for text in ("<b>open/2</b>, until", "<b>open/3</b>, until", "taker fee 0.2%"))
        ledger = f"{server.url}/api/agents/{early.slug}/ledger"
        output = passes(ledger)
        assert ("agrees" in output, "Warning" in output, "still sampling" in output) == (True, False, False)
        old = released_verify(ledger)
        assert (old.returncode, "agrees" in old.stdout) == (0, True), old.stdout + old.stderr


def test_a_halt_at_a_new_limit_verifies_from_the_archive_of_a_restored_backup(tmp_path, world, exchange):
    closed = "admission.invite_only = true"
    with InProcessServer(tmp_path, exchange, rulebook=edition(tmp_path, 1, closed, name="cup")) as server:
        trader = server.join(invite=admin(server, "invite"))
        trader.enter(qty="0.04")
        tighter = ["limits.daily_loss = 0.02", "venues.bybit.taker_fee = 0.003"]
        second = edition(tmp_path, 2, closed, *tighter, name="cup")
        change(server, second)
        exchange.quote("bybit", "BTCUSDT", "98000", "98000.1")
        wait_for(lambda: trader.me()["status"] == "halted", "the halt")
        rules = accepted(trader.get("/api/rules"))
        admin(server, "backup", str(tmp_path / "backup"))
    (tmp_path / "restored").mkdir()
    restored = InProcessServer(tmp_path / "restored", exchange, rulebook=second)
    admin(restored, "restore", str(tmp_path / "backup"))
    with restored:
        ZipFile(BytesIO(restored.http.get("/api/export/archive").content)).extractall(tmp_path / "archive")
        ledger = tmp_path / "archive" / "agents" / trader.slug / "ledger.jsonl"
        for rulebook in (tmp_path / "archive" / "rulebook.json", f"{restored.url}/api/rules"):
            assert "Warning" not in passes(ledger, "--rulebook", rulebook)
    archived = json.loads((tmp_path / "archive" / "rulebook.json").read_text())
    assert [old["version"] for old in archived["earlier_editions"]] == [1]
    assert archived["earlier_editions"] == rules["earlier_editions"]


def test_switching_funding_on_charges_no_settlement_from_before(tmp_path, world, exchange):
    def edition(version, funding):
        (path := tmp_path / f"cup-{version}.toml").write_text(
            f'extends = "open"\nname = "cup"\nversion = {version}\n[fills]\nfunding = {funding}\n'
        )
        return path

    hour_ms = floor_ms(world.now_ms(), HOUR_MS) + HOUR_MS
    for at_ms in (hour_ms, hour_ms + HOUR_MS):
        exchange.settle_funding("hyperliquid", "BTC", at_ms, "0.001")
    world.jump_to(hour_ms - 20_000)
    with InProcessServer(tmp_path, exchange, rulebook=edition(1, "false")) as server:
        trader = server.join()
        trader.enter(venue="hyperliquid")
        world.advance(40)
        server.stop()
        world.jump_to(hour_ms + HOUR_MS - 20_000)
        server.rulebook = edition(2, "true")
        server.start()
        world.advance(60)
        entries = entries_in(server.http.get(f"/api/agents/{trader.slug}/ledger").text)
        assert [each["data"]["settled_ms"] for each in entries if each["type"] == "funding.booked"] == [
            hour_ms + HOUR_MS
        ]
