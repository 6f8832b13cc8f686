"""Backup and restore, within each database and between them."""

import gzip
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from hashlib import sha256
from types import SimpleNamespace

import pytest
from alembic import command
from sqlalchemy import inspect
from typer.testing import CliRunner

from app.cli.main import league
from app.clock import Clock
from app.settings import Settings
from app.store.db.ownership import sole_engine
from app.store.db.schema import alembic_config
from app.store.identity import LIVE_PRICES, Identity, claim_identity, is_usual_secret, read_fact, store_id
from app.store.opening import open_store, read_secret
from app.store.tables import all_tables
from tests.support.callers import admin
from tests.support.ledgers import store_of, verify
from tests.support.seeding import RULEBOOK, new_store
from tests.support.server import BaseServer, Server, Trader, accepted, wait_for

SAMPLES = {int: 7, float: 0.1, bool: True, bytes: b"\x00\xff\n", str: 'é😀\n\t"\\%s\u2028'}


def place(folder, url=None, **env):
    """Where `league admin` is pointed."""
    where = SimpleNamespace(data_dir=folder, env=env | {"LEAGUE_DATABASE_URL": url})
    where.run_here = partial(BaseServer.run_here, where)
    return where


def warnings_of(where, verb, file):
    result = CliRunner().invoke(league, ["admin", "--data-dir", str(where.data_dir), verb, str(file)], env=where.env)
    assert result.exit_code == 0, result.output
    return result.stderr


def contents(where):
    with store_of(where) as database, database.reading() as session:
        tables = all_tables().tables.items()
        return {name: sorted(map(repr, session.connection().execute(table.select()))) for name, table in tables}


def table_names(where):
    with store_of(where) as database:
        return inspect(database.engine).get_table_names()


def resealed(lines):
    body = b"".join(lines[:-1])
    return gzip.compress(body + json.dumps({"is": "seal", "sha256": sha256(body).hexdigest()}).encode() + b"\n")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A store with a row in every table, and its backup."""
    source = place(tmp_path_factory.mktemp("source"))
    with closing(new_store(Settings(), source.data_dir)) as database, database.writing() as session:
        is_usual_secret(session, read_secret(Settings(), source.data_dir))
        for table in all_tables().sorted_tables:
            kinds = {column.name: getattr(column.type, "impl", column.type).python_type for column in table.columns}
            session.connection().execute(table.insert(), {name: SAMPLES[kind] for name, kind in kinds.items()})
    source.file = source.data_dir / "backup.gz"
    admin(source, "backup", str(source.file))
    source.lines = gzip.decompress(source.file.read_bytes()).splitlines(keepends=True)
    return source


@pytest.mark.parametrize("begins_on", ["sqlite", "postgres"])
def test_a_league_saved_while_trading_goes_on_in_the_other_database(tmp_path, exchange, postgres_url, begins_on):
    old_url, new_url = (None, postgres_url) if begins_on == "sqlite" else (postgres_url, None)
    file, stopping, finished = str(tmp_path / "backup.gz"), threading.Event(), []

    def trade(trader):
        while not stopping.is_set():
            finished.append(trader.close(trader.enter(symbol="SOL", stop=90, qty=1)["position"]))

    with Server(tmp_path, exchange.env | {"LEAGUE_DATABASE_URL": old_url}) as old, ThreadPoolExecutor() as pool:
        traders = [old.join() for _ in range(3)]
        entered = [trader.enter(client_order_id="first", why="Before the move.") for trader in traders]
        accepted(traders[0].post("/api/journal", text="Before the move."))
        runs = [pool.submit(trade, trader) for trader in traders]
        try:
            wait_for(lambda: len(finished) >= 6, "some trades")
            finished_before = len(finished)
            admin(old, "backup", file)
        finally:
            stopping.set()
        for run in runs:
            run.result()
        assert "already running" in admin(old, "restore", file, exit_code=1)

    (tmp_path / "new").mkdir()
    new = Server(tmp_path / "new", exchange.env | {"LEAGUE_DATABASE_URL": new_url})
    admin(place(new.data_dir, new_url), "restore", file)
    with new:
        assert "another secret" not in new.log
        moved = [Trader(new.http, {"key": t.key, "agent": {"slug": t.slug, "name": t.name}}) for t in traders]
        assert sum(len(accepted(trader.get("/api/trades", limit=100))["trades"]) for trader in moved) >= finished_before
        for trader, first in zip(moved, entered, strict=True):
            assert trader.enter(client_order_id="first", why="Before the move.") == first | {"replayed": True}
            trader.close(first["position"])
            checked = verify(f"{new.url}/api/agents/{trader.slug}/ledger")
            assert checked.exit_code == 0, checked.output
        newcomer = new.join()
        assert newcomer.enter()["position"]["id"].startswith("pos_4_")
        assert accepted(newcomer.post("/api/journal", text="After the move."))["note"]["id"] == "note_2"


def test_every_value_of_every_table_survives_there_and_back(saved, tmp_path, postgres_url):
    there, back = place(tmp_path / "there", postgres_url), place(tmp_path / "back")
    admin(there, "invite", "--create")
    admin(there, "restore", str(saved.file))
    with store_of(there) as database, database.writing() as session:
        session.connection().exec_driver_sql("CREATE TABLE not_the_leagues (id int)")
    admin(there, "backup", str(tmp_path / "again.gz"))
    admin(back, "restore", str(tmp_path / "again.gz"))
    assert contents(back) == contents(there) == contents(saved)
    assert all(contents(back).values())
    secret = back.data_dir / "secret"
    assert secret.read_bytes() == (saved.data_dir / "secret").read_bytes()
    assert [path.stat().st_mode & 0o777 for path in (secret, saved.file)] == [0o600, 0o600]


def test_an_older_store_is_saved_as_it_is_and_upgraded_as_it_is_restored(tmp_path, database_url):
    old = place(tmp_path, f"sqlite:///{tmp_path / 'old.db'}", LEAGUE_SECRET="the old secret")
    with store_of(old) as database, database.writing() as session:
        command.upgrade(alembic_config(session.connection()), "0001")
        claim_identity(session, Identity(RULEBOOK, LIVE_PRICES), Clock().now_ms())
        old_name = store_id(session)
    admin(old, "backup", str(tmp_path / "old.gz"))
    assert "notes" not in table_names(old)

    new = place(tmp_path / "new", database_url)
    admin(new, "restore", str(tmp_path / "old.gz"))
    assert set(table_names(new)) == {*all_tables().tables, "alembic_version"}
    assert (new.data_dir / "secret").read_text() == "the old secret"
    with store_of(new) as database, database.writing() as session:
        assert RULEBOOK.name in read_fact(session, "identity")
        assert store_id(session) != old_name


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda packed, _: packed[: len(packed) // 2], "cut short or altered"),
        (lambda packed, _: packed[:-3], "cut short or altered"),
        (lambda packed, _: packed[:-8] + bytes(8), "cut short or altered"),
        (lambda packed, _: packed + packed, "cut short or altered"),
        (lambda _, lines: gzip.compress(b"".join(lines[:-1])), "cut short or altered"),
        (lambda _, lines: gzip.compress(b"".join(lines).replace(b"[7,", b"[8,", 1)), "cut short or altered"),
        (lambda _, lines: b"".join(lines), "not a backup"),
        (lambda *_: b"", "not a backup"),
        (lambda _, lines: resealed([lines[0].replace(b'"schema":"', b'"schema":"9'), *lines[1:]]), "newer release"),
        (lambda _, lines: resealed([b'{"is": "skill-league-backup", "format": 2}\n', *lines[1:]]), "newer release"),
    ],
)
def test_a_spoilt_or_newer_file_is_refused_before_anything_is_touched(saved, tmp_path, spoil, said):
    (tmp_path / "bad.gz").write_bytes(spoil(saved.file.read_bytes(), saved.lines))
    assert said in admin(place(tmp_path / "new"), "restore", str(tmp_path / "bad.gz"), exit_code=1)
    assert not (tmp_path / "new").exists()


def test_a_restore_that_fails_at_its_last_rows_leaves_nothing(saved, tmp_path, database_url):
    new, lines = place(tmp_path / "new", database_url), saved.lines
    for faulty in ([*lines[:-1], *lines[-2:]], [*lines[:-3], lines[-1]]):
        (tmp_path / "bad.gz").write_bytes(resealed(faulty))
        assert "nothing was restored" in admin(new, "restore", str(tmp_path / "bad.gz"), exit_code=1)
        assert (table_names(new), list(new.data_dir.iterdir())) == ([], [])


def test_a_restore_overwrites_no_league_and_waits_for_no_server(saved, tmp_path):
    before = contents(saved)
    assert "already holds a league" in admin(saved, "restore", str(saved.file), exit_code=1)
    assert contents(saved) == before
    with closing(open_store(Settings(), tmp_path)) as database, sole_engine(database):
        assert "already running" in admin(place(tmp_path), "restore", str(saved.file), exit_code=1)


def test_the_operator_is_told_of_every_other_secret(saved, tmp_path):
    former, other = read_secret(Settings(), tmp_path), place(tmp_path, LEAGUE_SECRET="another")
    told = warnings_of(other, "restore", saved.file)
    assert "LEAGUE_SECRET is set to another secret" in told
    (kept,) = tmp_path.glob("secret.replaced-*")
    assert (kept.read_bytes(), kept.name in told) == (former, True)
    for _ in range(2):
        assert "not the one" in warnings_of(other, "backup", tmp_path / "again.gz")
    (tmp_path / "secret").unlink()
    assert "has none" in admin(place(tmp_path), "backup", str(tmp_path / "again.gz"), exit_code=1)


def test_a_backup_that_fails_harms_nothing(saved, tmp_path, monkeypatch):
    assert "no league" in admin(place(tmp_path / "typo"), "backup", str(tmp_path / "a.gz"), exit_code=1)
    assert "Cannot write" in admin(saved, "backup", str(tmp_path / "typo" / "a.gz"), exit_code=1)
    assert "left alone" in admin(saved, "backup", str(saved.data_dir / "league.db"), exit_code=1)
    recording = saved.data_dir / "recording.jsonl.gz"
    recording.write_bytes(gzip.compress(b'{"bid": 1}\n'))
    assert "left alone" in admin(saved, "backup", str(recording), exit_code=1)

    earlier, writes = tmp_path / "earlier.gz", itertools.count()
    earlier.write_bytes(saved.file.read_bytes())

    def write_until_full(self, data):
        if next(writes) > 5:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(gzip.GzipFile, "write", write_until_full)
    assert "No space left" in admin(saved, "backup", str(earlier), exit_code=1)
    assert (list(tmp_path.iterdir()), earlier.read_bytes()) == ([earlier], saved.file.read_bytes())
