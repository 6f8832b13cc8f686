"""Scheduled backups, and checking one."""

import gzip
import shutil
from dataclasses import replace as replace_field
from unittest import mock

import msgspec
import pytest
from sqlmodel import delete, update

from app.health.checks import check_backups
from app.jobs import backups
from app.settings import SetupError
from app.store.tables.trading import AccountRow, LedgerRow
from tests.support.callers import admin
from tests.support.events import store_of
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer
from tests.support.receiver import Receiver
from tests.support.released import FROZEN
from tests.support.server import accepted, wait_for

DAY_S = 86_400


@pytest.fixture
def exchange(world):
    with Exchange(heartbeat_s=2, markets=1, world=world) as exchange:
        yield exchange


async def in_this_process(module, job):
    """Virtual time would not wait for a child. The test of the Compose file has a real one."""
    try:
        return backups.make_backup(msgspec.json.decode(job, type=backups.BackupJob))
    except SetupError as error:
        return str(error)


def test_backups_are_made_when_due_and_the_oldest_go_and_a_failure_is_trouble(tmp_path, store_url, world, exchange):
    folder = tmp_path / "backups"
    folder.mkdir()
    foreign = [folder / "league-20200101T000000Z-0123abcd.jsonl.gz", folder / "league.jsonl.gz"]
    for file in foreign:
        file.touch()
    env = {"LEAGUE_DATABASE_URL": store_url, "LEAGUE_BACKUP_DIR": str(folder), "LEAGUE_BACKUPS_KEPT": "2"}
    env["LEAGUE_MIN_FREE_MB"] = "1"

    def days():
        return sorted(file.name[7:15] for file in set(folder.iterdir()) - set(foreign))

    def reading():
        return world.run(check_backups, server.league)[0]

    with mock.patch.object(backups, "run_module", in_this_process), InProcessServer(tmp_path, exchange, env) as server:
        server.restart(down_s=DAY_S - 60)
        assert (days(), reading().is_bad) == (["20260304"], False)
        (first,) = set(folder.iterdir()) - set(foreign)
        foreign.append(first.with_name(f"league-before-upgrade-{first.name.rpartition('-')[2]}"))
        foreign[-1].touch()
        for _ in range(2):
            server.restart(down_s=DAY_S)
        assert (days(), all(file.exists() for file in foreign)) == (["20260306", "20260307"], True)
        assert max(folder.glob("league-2*")).stat().st_mode & 0o777 == 0o600
        assert "league-20260307T" in admin(server, "check-backup", folder)

        with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1_000_001)):
            server.restart(down_s=DAY_S)
        assert (days(), reading().is_bad) == (["20260306", "20260307"], True)
        assert "has 1 MB free" in reading().detail
        world.jump(30)
        wait_for(lambda: not reading().is_bad, "the next attempt")
        assert days() == ["20260307", "20260308"]

        # As an API process would see it, with no jobs worker.
        later = mock.Mock(now_ms=lambda: world.now_ms() + 31 * 3_600_000)
        (stale,) = world.run(check_backups, replace_field(server.league, clock=later))
        assert (stale.is_bad, stale.text[:20]) == (True, "The next is overdue.")


def test_a_backup_that_was_moved_is_a_note_and_a_lost_folder_is_made_again(tmp_path, world, exchange):
    def reading_a_minute_later():
        world.advance(61)
        # As an API process would see it, with no such folder.
        elsewhere = server.league.settings.model_copy(update={"backup_dir": tmp_path / "unseen"})
        [reading] = world.run(check_backups, replace_field(server.league, settings=elsewhere))
        return reading.is_bad, reading.is_note, "no longer at" in reading.detail

    folder = tmp_path / "backups"
    env = {"LEAGUE_BACKUP_DIR": str(folder), "LEAGUE_MIN_FREE_MB": "1"}
    with mock.patch.object(backups, "run_module", in_this_process), InProcessServer(tmp_path, exchange, env) as server:
        assert reading_a_minute_later() == (False, False, False)
        [file] = folder.iterdir()
        file.rename(tmp_path / "moved")
        assert (reading_a_minute_later(), list(folder.iterdir())) == ((False, True, True), [])

        shutil.rmtree(folder)
        assert (reading_a_minute_later(), len(list(folder.iterdir()))) == ((False, False, False), 1)

        shutil.rmtree(folder)
        folder.touch()
        assert reading_a_minute_later()[0]


def test_checking_a_backup_finds_damage_and_forgery_and_calls_no_webhook(tmp_path, store_url, world, exchange):
    env = {"LEAGUE_DATABASE_URL": store_url, "LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true"}
    file, scratch = tmp_path / "backup", tmp_path / "scratch"
    scratch.mkdir()
    with Receiver(status=500) as receiver, InProcessServer(tmp_path, exchange, env) as server:
        for trader in [server.join() for _ in range(4)]:
            trader.close(trader.enter()["position"])
        accepted(trader.put("/api/webhook", url=receiver.url))
        trader.enter()
        receiver.wait_for_requests(1)
        server.stop()
        called = len(receiver.requests)
        admin(server, "backup", file)
        assert "ledgers: 4; entries: 17" in admin(server, "check-backup", file, "--scratch", scratch)
        assert (len(receiver.requests), list(scratch.iterdir())) == (called, [])

    (tmp_path / "cut").write_bytes(gzip.compress(gzip.decompress(file.read_bytes())[:-200]))
    assert "cut short" in admin(server, "check-backup", tmp_path / "cut", exit_code=1)
    with store_of(server) as database, database.writing() as session:
        entry = session.get_one(LedgerRow, (1, 2))
        entry.text = entry.text.replace('"qty":"0.01"', '"qty":"0.02"')
        session.exec(delete(LedgerRow).where(LedgerRow.agent_id == 2, LedgerRow.seq > 1))
        state = session.get_one(AccountRow, 3).state.replace('"balance":"1', '"balance":"2')
        session.exec(update(AccountRow).where(AccountRow.agent_id == 3).values(state=state))
    admin(server, "backup", file)
    result = server.run("admin", "check-backup", file)
    assert (result.returncode, "3 of its ledgers" in result.stderr) == (1, True)
    for fault in ("agent 1: entry 2", "agent 2: its ledger ends at entry 1", "agent 3: its account's balance"):
        assert fault in result.stdout


def test_the_first_releases_backup_passes_the_check(tmp_path, exchange):
    assert "OK" in admin(InProcessServer(tmp_path, exchange), "check-backup", FROZEN / "league.backup")
