"""Making an agent's events, and reading them by poll and by socket."""

import json
from contextlib import closing

from websockets.sync.client import connect

from app.settings import Settings
from app.store.db.database import Database, database_url
from app.store.queries.agents import agent_by_slug
from app.store.queries.blocks import agent_subject, put_block
from app.store.tables.moderation import BlockRow
from tests.support.server import accepted, wait_for


def take_turns(trader, count):
    """Opens and closes a position so many times, which makes three events each time."""
    for _ in range(count):
        trader.close(trader.enter()["position"])


def events_of(trader):
    return accepted(trader.get("/api/events", limit=500))["events"]


def open_stream(server, headers, query="", root="", **options):
    url = f"ws://127.0.0.1:{server.port}{root}/api/stream?{query}"
    return connect(url, additional_headers=headers, proxy=None, open_timeout=40, close_timeout=1, **options)


def read_events(socket, count):
    return [json.loads(socket.recv(40)) for _ in range(count)]


def store_of(server):
    settings = Settings(database_url=server.env.get("LEAGUE_DATABASE_URL"))
    return closing(Database(database_url(settings, server.data_dir)))


def block(server, trader):
    """Blocks the agent as the operator would, and returns the block's subject."""
    with store_of(server) as database, database.writing() as session:
        subject = agent_subject(agent_by_slug(session, trader.slug).id)
        put_block(session, BlockRow(subject=subject, automatic=False, since_ms=server.world.now_ms()))
    wait_for(lambda: trader.get("/api/me").status_code == 403, "the block")
    return subject
