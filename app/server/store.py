"""Opens a store for a league: takes its lock, reads its secret, and checks its rulebook and prices."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from app.server.role import Role
from app.settings import Settings, SetupError
from app.store.db.database import Database, database_url
from app.store.db.ownership import sole_engine
from app.store.identity import Identity, claim_identity, is_usual_secret, store_id
from app.store.opening import open_store, read_secret

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LeagueStore:
    settings: Settings
    identity: Identity
    database: Database
    id: str
    secret: bytes = field(repr=False)
    data_dir: Path


@contextmanager
def locked_database(settings: Settings, data_dir: Path, role: Role) -> Iterator[Database]:
    """`Role.ALL` takes the engine's lock here. Separate roles take their leases later."""
    is_sqlite = database_url(settings, data_dir).get_backend_name() == "sqlite"
    if role is not Role.ALL and (is_sqlite or settings.redis_url is None):
        raise SetupError(
            f"The {role} role runs apart from the others, and needs PostgreSQL and Redis to reach them. "
            "Set LEAGUE_DATABASE_URL and LEAGUE_REDIS_URL, or leave --role out."
        )
    with (
        closing(open_store(settings, data_dir)) as database,
        sole_engine(database) if role is Role.ALL else nullcontext(),
    ):
        yield database


def claim_store(database: Database, settings: Settings, data_dir: Path, identity: Identity, now_ms: int) -> LeagueStore:
    secret = read_secret(settings, data_dir)
    with database.writing() as session:
        store = LeagueStore(
            settings, claim_identity(session, identity, now_ms), database, store_id(session), secret, data_dir
        )
        if not is_usual_secret(session, secret):
            log.warning(
                "This store was last opened with another secret. Webhook signatures, address limits and blocks "
                "depend on it: give every process the same LEAGUE_SECRET, or the same data folder."
            )
    return store
