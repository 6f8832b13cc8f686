"""Ledgers to check, forgeries of them, and `league verify` run in this process."""

import json
from contextlib import closing
from hashlib import sha256

from typer.testing import CliRunner

from app.cli.main import league
from app.settings import Settings
from app.store.db.database import Database, database_url


def store_of(server):
    settings = Settings(database_url=server.env.get("LEAGUE_DATABASE_URL"))
    return closing(Database(database_url(settings, server.data_dir)))


def verify(*arguments):
    return CliRunner().invoke(league, ["verify", *map(str, arguments)], catch_exceptions=False)


def entries_in(text):
    return [json.loads(line) for line in text.splitlines()]


def as_lines(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def rehashed(entries):
    """What a forger who knows the format would publish."""
    previous, chained = "0" * 64, []
    for seq, entry in enumerate(entries, 1):
        entry = {key: value for key, value in entry.items() if key != "hash"} | {"seq": seq, "prev": previous}
        previous = sha256(json.dumps(entry, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
        chained.append(entry | {"hash": previous})
    return chained
