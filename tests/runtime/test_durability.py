"""No acknowledged command is lost or doubled, whatever happens to the process or the database."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psycopg
from sqlmodel import select

from app.settings import Settings
from app.store.db.ownership import raise_epoch
from app.store.opening import open_store
from app.store.tables.trading import LedgerRow
from tests.support.auditor import Audit
from tests.support.server import Server, refused, wait_for


def until_answered(send):
    def answered():
        try:
            reply = send()
        except httpx.TransportError:
            return None
        assert reply.is_success or reply.status_code == 503, reply.text
        return reply.is_success and reply.json()

    return wait_for(answered, "an answer", timeout_s=90)


def round_trips(trader, acknowledged, stopping):
    for number in itertools.count():
        if stopping.is_set():
            return
        entered = until_answered(lambda n=number: trader.order(qty="0.001", client_order_id=f"in-{n}"))
        acknowledged.append(entered)
        path = f"/api/positions/{entered['position']['id']}/close"
        acknowledged.append(until_answered(lambda n=number, p=path: trader.post(p, client_order_id=f"out-{n}")))


def under_load(server, database_url, faults):
    """Runs each fault while agents trade, and then holds every acknowledgement against the ledger."""
    traders = [server.join() for _ in range(6)]
    acknowledged, stopping = [[] for _ in traders], threading.Event()

    def let_them_trade():
        counts = [len(each) for each in acknowledged]
        wait_for(lambda: all(len(each) > count + 3 for each, count in zip(acknowledged, counts, strict=True)))

    with ThreadPoolExecutor(len(traders)) as pool:
        runs = [pool.submit(round_trips, *pair, stopping) for pair in zip(traders, acknowledged, strict=True)]
        try:
            for fault in faults:
                let_them_trade()
                fault()
            let_them_trade()
        finally:
            stopping.set()
        for run in runs:
            run.result()

    with closing(open_store(Settings(database_url=database_url), server.data_dir)) as database:
        with database.reading() as session:
            rows = session.exec(select(LedgerRow).order_by(LedgerRow.agent_id, LedgerRow.seq)).all()
        for (_, ledger), replies in zip(itertools.groupby(rows, lambda row: row.agent_id), acknowledged, strict=True):
            audit = Audit()
            entries = {row.hash: audit.read(row.text, row.hash) for row in ledger}
            fills = [entry["data"]["order"]["id"] for entry in entries.values() if entry["type"] == "order.filled"]
            assert fills == [reply["order"]["id"] for reply in replies]
            assert all(entries[reply["head"]["hash"]]["seq"] == reply["head"]["seq"] for reply in replies)


def test_kill_9_under_load(any_real_server, store_url):
    under_load(any_real_server, store_url, [any_real_server.restart] * 3)


def test_postgres_crashing_under_load(tmp_path, exchange, postgres_server, postgres_url):
    def crash():
        postgres_server.stop(crash=True)
        postgres_server.start()

    with Server(tmp_path, exchange.env | {"LEAGUE_DATABASE_URL": postgres_url}) as server:
        under_load(server, postgres_url, [crash])


def test_a_failed_commit_is_forgotten_and_its_stop_fires_again(tmp_path, exchange, postgres_url):
    with (
        Server(tmp_path, exchange.env | {"LEAGUE_DATABASE_URL": postgres_url}) as server,
        psycopg.connect(postgres_url, autocommit=True) as connection,
    ):
        holder, newcomer = server.join(), server.join()
        holder.enter()
        connection.execute("ALTER TABLE ledger ADD CONSTRAINT disk_full CHECK (false) NOT VALID")
        error = refused(newcomer.order(client_order_id="try"), 503, "unavailable")
        assert "same client_order_id" in error["hint"]
        exchange.quote("bybit", "BTCUSDT", "97000", "97000.1")
        wait_for(lambda: server.log.count("A commit failed") >= 2)
        assert (newcomer.me()["positions"], holder.trades()) == ([], [])
        connection.execute("ALTER TABLE ledger DROP CONSTRAINT disk_full")
        assert holder.finished_trade()["exit_reason"] == "stop"


def test_a_second_server_on_the_same_store_exits(any_real_server):
    second = any_real_server.run("serve", "--port", "0", timeout=60)
    assert (second.returncode, "already running" in second.stderr) == (1, True)
    assert any_real_server.join().enter()["position"]


def test_a_deposed_engine_commits_nothing_and_exits(any_real_server, store_url):
    trader = any_real_server.join()
    with closing(open_store(Settings(database_url=store_url), any_real_server.data_dir)) as database:
        with database.writing() as session:
            raise_epoch(session)
        try:
            assert trader.order().status_code == 503
        except httpx.TransportError:
            assert "taken this store over" in wait_for(
                lambda: not any_real_server.process.is_alive() and any_real_server.log
            )
        any_real_server.process.join(40)
        assert any_real_server.process.exitcode == 1
        with database.reading() as session:
            assert len(session.exec(select(LedgerRow)).all()) == 1


def test_stopping_is_clean(real_server):
    real_server.join().enter()
    assert real_server.stop() == 0
    assert "Traceback" not in real_server.log
