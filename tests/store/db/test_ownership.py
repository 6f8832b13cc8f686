"""Takeovers on PostgreSQL at the worst moments, which a fault run meets only by chance."""

from contextlib import closing

import pytest

from app.settings import Settings
from app.store.db.database import StoreError
from app.store.db.ownership import Deposed, Lease, check_epoch, raise_epoch, reclaim_epoch
from app.store.opening import open_store
from tests.support.server import wait_for


@pytest.fixture
def database(postgres_url, tmp_path):
    with closing(open_store(Settings(database_url=postgres_url), tmp_path)) as database:
        yield database


def write(database, change, *arguments):
    with database.writing() as session:
        return change(session, *arguments)


def commit_around(database, epoch, meanwhile):
    with database.writing() as session:
        check_epoch(session, epoch)
        meanwhile()


def test_a_takeover_ends_a_commit_that_stands_half_way(database):
    epoch = write(database, raise_epoch)
    with pytest.raises(StoreError):
        commit_around(database, epoch, lambda: write(database, raise_epoch))
    write(database, check_epoch, epoch + 1)


def test_a_reload_ends_the_engines_own_stranded_commit(database):
    epoch = write(database, raise_epoch)
    with pytest.raises(StoreError):
        commit_around(database, epoch, lambda: write(database, reclaim_epoch, epoch))
    write(database, check_epoch, epoch)


def test_a_deposed_engine_that_reloads_leaves_its_successors_commit_alone(database):
    former, epoch = write(database, raise_epoch), write(database, raise_epoch)

    def reload():
        with pytest.raises(Deposed):
            write(database, reclaim_epoch, former)

    commit_around(database, epoch, reload)


def test_a_holder_whose_event_loop_is_stuck_lets_a_standby_in(database):
    with Lease(database, "engine", wedged_s=0.01) as holder, Lease(database, "engine") as standby:
        assert (holder.is_held, standby.is_held) == (True, False)
        holder.pulse()
        wait_for(lambda: standby.is_held and holder.is_held is False, "the lease to pass")
