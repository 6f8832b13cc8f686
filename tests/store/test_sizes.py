"""What is stored in less room reads back the same."""

import json
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import text

from app.store.queries.snapshot_bars import bars_of_cycle
from app.store.tables.abbreviated import _TEMPLATES, abbreviate, expand
from benchmarks import sizing
from benchmarks.population import BIDS, Population, empty_league
from tests.support.callers import admin
from tests.support.events import store_of
from tests.support.inprocess import InProcessServer
from tests.support.seeded_replay import replayed_ledgers
from tests.support.server import accepted, refused


@pytest.mark.parametrize("key", _TEMPLATES)
@settings(max_examples=30, deadline=None)
@given(chance=st.randoms(use_true_random=True))
def test_any_text_that_begins_as_json_comes_back_the_same(key, chance):
    values = ["1", "0.5", "", "é", '"', ",", "}", "\\t", "\x01", "\n", '{"a":[1]}', "\t" * (chance.random() < 0.1)]
    pieces = [piece.replace("*", "$") for piece in _TEMPLATES[key].split() if chance.random() < 0.9]
    plain = "".join(piece.replace("$", chance.choice(values[: chance.choice((2, 2, 2, 12))])) for piece in pieces)
    for each in ("{" + plain[1:], "{" + key + plain):
        assert expand(abbreviate(each)) == each


def test_a_ledger_comes_back_the_same_from_under_two_thirds_of_the_room():
    lines = "".join(replayed_ledgers("quotes-1").values()).splitlines()
    texts = [line.partition(',"hash":')[0] + "}" for line in lines]
    stored = [abbreviate(each) for each in texts]
    assert [expand(each) for each in stored] == texts
    assert sum(map(len, stored)) < sum(map(len, texts)) * 2 / 3


def test_the_templates_that_stores_depend_on_have_not_changed():
    """A digest of the first six, as they were first stored."""
    kept = [(key, written.split()) for key, written in _TEMPLATES.items()][:6]
    assert sha256(json.dumps(kept).encode()).hexdigest()[:16] == "df63cdde2c6e2f23"


def test_a_trade_takes_under_half_the_room_that_it_first_did():
    def bytes_a_trade(released):
        with empty_league({}, postgres=False) as (_, database):
            return sizing.bytes_a_trade(database, Population(database, 10, BIDS), 24, released=released)

    assert bytes_a_trade(released=False) < bytes_a_trade(released=True) / 2


def test_every_kind_of_command_is_answered_the_same_when_repeated_a_year_later(any_server):
    trader, sent = any_server.join(), []

    def send(method, path, **fields):
        fields |= {"client_order_id": f"command {len(sent)}", "why": "A reason."}
        sent.append((method, path, fields, accepted(trader.request(method, path, json=fields))))
        return sent[-1][-1]

    buy = {"symbol": "BTC", "side": "buy", "qty": "0.010", "stop": "98000"}
    position = f"/api/positions/{send('POST', '/api/orders', **buy, max_risk=60)['position']['id']}"
    send("POST", f"{position}/add", qty="0.005")
    send("PATCH", position, stop="99000")
    send("POST", f"{position}/close", fraction="0.4")
    send("POST", f"{position}/close")
    waiting = send("POST", "/api/orders", **buy, type="limit", price="99000")["order"]["id"]
    send("DELETE", f"/api/orders/{waiting}")
    send("POST", "/api/orders", **buy, targets=["102000", "104000"], trail_pct="1")
    send("POST", "/api/orders", **buy | {"side": "sell", "stop": "102000"}, reverse=True)
    send("POST", "/api/close_all")
    head = trader.me()["head"]

    any_server.kill()
    with store_of(any_server) as database, database.reading() as session:
        assert not [body for body in session.scalars(text("SELECT body FROM receipts")) if "fill" in body]
    any_server.world.jump(365 * 86_400)
    any_server.start()
    for method, path, fields, reply in sent:
        assert accepted(trader.request(method, path, json=fields)) == reply | {"replayed": True}
    refused(trader.post("/api/orders", **sent[0][2] | {"qty": "0.011"}), 409, "idempotency_conflict")
    events = accepted(trader.get("/api/events", after=head["seq"]))["events"]
    assert [event["type"] for event in events if not event["type"].startswith("account.")] == []


def test_a_contests_bars_come_back_byte_for_byte_from_a_fifth_of_the_room(any_server):
    cycles, bars = 40, sizing.simulated_bars(1, 40)
    ((market, its_bars),) = bars.items()
    with store_of(any_server) as database:
        sizing.store_bars(database, bars, cycles, whole=False)
        with database.reading() as session:
            rows = session.execute(text("SELECT cycle_ms, base_ms, length(body) FROM snapshot_bars")).all()
            for cycle_ms, _, _ in rows[::3]:
                assert bars_of_cycle(session, cycle_ms) == {market: sizing.packed_at(its_bars, cycle_ms)}
    whole = [size for _, base_ms, size in rows if base_ms is None]
    assert (len(rows), len(whole) > 1) == (cycles, True)
    assert sum(size for _, _, size in rows) < cycles * min(whole) / 5


@pytest.mark.parametrize(("path", "fields"), [("/api/decisions", "action reasoning"), ("/api/journal", "text")])
def test_the_quota_of_text_binds_all_but_house_agents_for_a_day(tmp_path, store_url, world, exchange, path, fields):
    env = {"LEAGUE_DATABASE_URL": store_url, "LEAGUE_DAILY_TEXT_BYTES": "1000"}
    with InProcessServer(tmp_path, exchange, env) as server:
        trader, house = server.join(), server.join(invite=admin(server, "invite", "--house"))

        def write(who, key, letters=150):
            # Three bytes a letter, in all its fields together.
            body = dict.fromkeys(fields.split(), "字" * (letters // len(fields.split())))
            return who.request("POST", path, json=body, headers={"Idempotency-Key": key})

        assert [write(house, key).status_code for key in "abc"] == [201] * 3
        assert [write(trader, key).status_code for key in "ab"] == [201] * 2
        over = write(trader, "c")
        assert "may store 1,000 bytes" in refused(over, 429, "rate_limited")["message"]
        assert 8.9 * 3600 < int(over.headers["Retry-After"]) <= 9 * 3600
        assert accepted(write(trader, "a"))["replayed"]
        trader.enter()
        server.restart(down_s=9 * 3600)
        assert not accepted(write(trader, "c"))["replayed"]
