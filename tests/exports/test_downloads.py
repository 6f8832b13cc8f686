"""Slots for downloads, the ledger as an export, and the pacing of costly reads."""

import asyncio
import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest

from app.access import pacing
from app.access.gate import Gate
from app.engine.refusal import Refusal
from app.exports.downloads import IN_TOTAL, PER_ADDRESS, Download, Downloads
from app.operations.ledger import ENTRIES_OF_AN_EXPORT
from app.settings import Settings
from app.store.db.bulk import insert_rows
from app.store.tables.trading import AccountRow, LedgerRow
from app.web import rest
from tests.support.callers import BEHIND_PROXY, Place
from tests.support.inprocess import running_league
from tests.support.seeding import new_store, seed_agent
from tests.support.server import refused, wait_for

LEDGER = "/api/agents/long/ledger"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    with closing(new_store(Settings(), folder / "data")) as database, database.writing() as session:
        agent = seed_agent(session, "long", 2**50)
        session.get_one(AccountRow, agent).seq = ENTRIES_OF_AN_EXPORT
        lines = (json.dumps({"seq": seq, "pad": "x" * 400}) for seq in range(1, ENTRIES_OF_AN_EXPORT + 1))
        insert_rows(session, LedgerRow, [(agent, seq, f"h{seq}", line) for seq, line in enumerate(lines, 1)])
    env = BEHIND_PROXY | {"LEAGUE_EXPORT_RATE": f"{PER_ADDRESS + 1}/hour"}
    with running_league(folder, env) as server:
        yield server


@pytest.mark.parametrize(
    ("after", "limit", "count"), [(0, 3, 3), (7, 500, 500), (7, 1201, 1201), (49_000, 5000, 1000), (60_000, 5, 0)]
)
def test_a_part_of_a_ledger_is_exact_and_no_export(server, after, limit, count):
    reply = Place(server).get(LEDGER, after=after, limit=limit)
    found = [(entry["seq"], entry["hash"]) for entry in map(json.loads, reply.text.splitlines())]
    assert found == [(seq, f"h{seq}") for seq in range(after + 1, after + count + 1)]
    assert int(reply.headers["RateLimit-Remaining"]) > PER_ADDRESS + 1


def test_an_address_has_so_many_slots_and_gets_them_back_by_hanging_up(server):
    place = Place(server)
    # Over the port, where a reply that is not read stays open.
    with httpx.Client(base_url=server.url, trust_env=False, verify=False) as http, ExitStack() as stack:
        for _ in range(PER_ADDRESS):
            download = http.stream("GET", LEDGER, headers={"X-Forwarded-For": place.address})
            assert stack.enter_context(download).status_code == 200
        for reply in (place.get(LEDGER), place.get(LEDGER, limit=2000)):
            assert "downloads running" in refused(reply, 429, "rate_limited")["message"]
            assert reply.headers["Retry-After"] == "5"
        assert place.get(LEDGER, after=100, limit=100).status_code == 200
        assert Place(server).get("/api/export/trades", agent="long").status_code == 200
    wait_for(lambda: place.get(LEDGER, limit=501).is_success, "a free slot", timeout_s=20)
    assert place.request("HEAD", LEDGER).status_code == 200
    for reply in (place.get(LEDGER), place.get("/api/export/trades", agent="long")):
        assert "exports" in refused(reply, 429, "rate_limited")["message"]


def call_from(address, downloads):
    services = {Downloads: downloads, Gate: SimpleNamespace(payer=lambda call: call.address)}
    return SimpleNamespace(address=address, headers={}, league=SimpleNamespace(singleton=services.get))


def test_the_server_has_so_many_slots_in_all():
    downloads = Downloads(None)
    with ExitStack() as stack:
        for number in range(IN_TOTAL):
            stack.enter_context(downloads.slot(call_from(number, downloads)))
        with pytest.raises(Refusal, match="The server has"):
            downloads.check_room(call_from("late", downloads))
    downloads.check_room(call_from("late", downloads))


@pytest.mark.anyio
async def test_a_client_that_stalls_loses_its_slot(monkeypatch):
    async def chunks():
        yield b"line"

    async def never(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(rest, "LONGEST_STALL_S", 0.01)
    downloads = Downloads(None)
    call = call_from("a", downloads)
    download, scope = Download("text/plain", chunks()), {"type": "http", "method": "GET"}
    await asyncio.gather(*(rest.send_download(download, call, scope, never, never) for _ in range(PER_ADDRESS)))
    downloads.check_room(call)


@pytest.mark.anyio
async def test_turns_fill_their_share_of_the_time_and_too_many_are_refused(monkeypatch):
    clock = SimpleNamespace(now_s=100.0)

    async def sleep(seconds):
        clock.now_s += seconds
        await asyncio.sleep(0)

    async def work():
        async with pacer.throttle(60):
            await sleep(0.01)

    monkeypatch.setattr(pacing, "loop_time", lambda: clock.now_s)
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    pacer = pacing.Pacer(0.2)
    results = await asyncio.gather(*(work() for _ in range(pacing.MOST_WAITING + 4)), return_exceptions=True)
    assert [each.code for each in results if each] == ["rate_limited"] * 3
    # 200 turns of 10 ms and their rests, less half a second of credit, and then the last turn.
    assert clock.now_s - 100 == pytest.approx(200 * 0.05 - 0.5 + 0.01)
