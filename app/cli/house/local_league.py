"""A league inside this process, with no feed and no port, for practice on a recording."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path

import httpx
from msgspec.structs import replace

from agents_house.practice.comparison import Host
from agents_house.practice.plan import digest_of
from app.access.invites import make_invite
from app.cli.house.hosts import sign_in
from app.clock import Clock
from app.engine.codec import encode
from app.engine.rulebook import Dates, Rulebook
from app.market.history import History
from app.market.offline import OfflineSource
from app.server.background import BACKGROUND_WORK
from app.server.build import build_league
from app.server.role import Role
from app.server.store import claim_store, locked_database
from app.settings import Settings
from app.store.db.database import Database
from app.store.identity import Identity, Prices
from app.store.queries.price_history import history_coverage, save_history
from skill_league import AsyncClient

# Never looked up: the transport calls the application directly.
_URL = "http://localhost"
_ANY_RATE = "1000000/second"


@asynccontextmanager
async def local_league(recording: History, rules: Rulebook, folder: Path) -> AsyncIterator[Host]:
    """Its store is kept in `folder`, so that a half-played run can go on."""
    # A contest's dates would only keep the agent from joining: its runs have none.
    rules, clock = replace(rules, dates=Dates()), Clock()
    prices = await asyncio.to_thread(_digest, recording)
    league_id = digest_of(prices, recording.label, rules)
    data_dir = folder / f"recording-{league_id}"
    # Made without reading the environment, whose LEAGUE_DATABASE_URL may be that of a real league.
    settings = Settings.model_construct(
        history_days=0, key_rate=_ANY_RATE, address_rate=_ANY_RATE, practice_rate=_ANY_RATE, daily_writes=2**31
    )
    with locked_database(settings, data_dir, Role.ALL) as database:
        identity = Identity(rules, Prices("recorded", recording.label))
        store = claim_store(database, settings, data_dir, identity, clock.now_ms())
        invite = await asyncio.to_thread(_prepare, database, recording, clock.now_ms())
        work = [each for each in BACKGROUND_WORK if each.name == "free_idle_runs"]
        no_markets = OfflineSource(next(iter(rules.venues)), History(recording.label, []), clock)
        async with build_league(store, [no_markets], clock, work=work) as running:
            transport = httpx.ASGITransport(running.app)
            async with AsyncClient(_URL, transport=transport) as client:
                await sign_in(client, data_dir, invite)
                yield Host(client, league_id, f"{recording.label}, digest {prices}", transport)


def _prepare(database: Database, recording: History, now_ms: int) -> str:
    """Returns an invite."""
    with database.writing() as session:
        if not history_coverage(session):
            save_history(session, recording, imported=True)
        return make_invite(session, now_ms)


def _digest(recording: History) -> str:
    digest = sha256()
    for _, series in sorted(recording.series.items()):
        digest.update(encode((series.instrument, series.settlements)))
        for column, kind in ((series.start_ms, "<i8"), (series.ticks, "<i8"), (series.volume, "<f8")):
            digest.update(column.astype(kind).tobytes())
    return digest.hexdigest()[:16]
