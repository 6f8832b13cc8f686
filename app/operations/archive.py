"""A contest's data for whoever wants to reproduce it: its snapshots, and everything as one zip file."""

from collections.abc import AsyncIterator
from functools import partial
from importlib.resources import files

from msgspec import Raw
from sqlmodel import Session

from app.access.call import Call
from app.contract.exports import ExportSnapshots, ResultLine, SnapshotLine
from app.contract.inputs import Input
from app.contract.standings import ScoreList
from app.engine.codec import encode
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Rulebook
from app.engine.times import NEVER_MS, rfc3339
from app.exports.downloads import Download
from app.exports.paged_files import ExportTable, Page, table_chunks
from app.exports.zipping import Member, readable_json, zipped
from app.leaderboard.results import results_of
from app.operations.exports import decisions_table, equity_table, notes_table, trades_table
from app.operations.ledger import ledger_chunks
from app.operations.operation import operation
from app.snapshots.snapshot_cache import SnapshotCache
from app.store.db.database import Database
from app.store.identity import Identity
from app.store.queries.agent_queries import agents_with_seq
from app.store.queries.agents import Agent
from app.store.queries.nights import latest_night
from app.store.queries.snapshots import whole_snapshot_after
from app.version import release_version
from app.views.scores import published_midnights, scores_before

# Raised if a file is ever moved or changes its meaning.
_LAYOUT = 1
_MOST_NIGHTS = 100_000
_README = (files("app.exports") / "archive.md").read_bytes()


@operation("GET", "/api/export/snapshots", keyed=False, is_tool=False, allowance="export")
async def export_snapshots(call: Call, given: ExportSnapshots) -> Download:
    """In a contest, every snapshot so far with the bars that it was made from, oldest first, as JSON Lines."""
    league = call.league
    _check_is_contest(league.rules)
    cache = league.singleton(SnapshotCache)
    after_ms = -1 if given.after is None else (await cache.by_id(given.after, "after")).cycle_ms
    return Download("application/x-ndjson", _snapshots(league.database, after_ms, given.limit), "snapshots.jsonl")


@operation("GET", "/api/export/archive", keyed=False, is_tool=False, allowance="export")
async def export_archive(call: Call, given: Input) -> Download:
    """All of a contest's public data as one zip file: rulebook, standings, ledgers, trades, equity, decisions with
    prompts and raw replies, and snapshots. Until its result is final, this is the data so far."""
    league = call.league
    _check_is_contest(league.rules)
    chunks = archive_chunks(league.database, Identity(league.rules, league.prices), league.clock.now_ms())
    return Download("application/zip", chunks, "contest.zip")


async def archive_chunks(database: Database, identity: Identity, now_ms: int) -> AsyncIterator[bytes]:
    rules, night = identity.rules, await database.read(latest_night)
    is_final = night is not None and night.is_final(rules)
    made_ms = night.cutoff_ms if night and is_final else now_ms
    results = [] if night is None else await database.read(results_of, rules, night)
    about = {
        "layout": _LAYOUT,
        "release": release_version(),
        "rulebook": rules.edition,
        "prices": identity.prices.label,
        "final": is_final,
        "as_of": rfc3339(made_ms),
        "standings_as_of": None if night is None else rfc3339(night.cutoff_ms),
    }
    async for chunk in zipped(_members(database, rules, results), about, made_ms):
        yield chunk


async def _members(database: Database, rules: Rulebook, results: list[ResultLine]) -> AsyncIterator[Member]:
    def all_results(session: Session, after: int) -> Page:
        return [] if after else list(enumerate(results, 1))

    yield "README.md", _whole(_README)
    yield "rulebook.json", _whole(readable_json(rules))
    yield "standings.csv", table_chunks(database, ExportTable(ResultLine, all_results), "csv")
    yield "standings.json", _whole(readable_json(results))
    end_ms = rules.dates.end_ms or NEVER_MS
    for agent, _ in await database.read(agents_with_seq):
        if agent.delisted or agent.joined_ms >= end_ms:
            continue
        folder, chunks = f"agents/{agent.slug}", partial(table_chunks, database)
        yield f"{folder}/ledger.jsonl", ledger_chunks(database, agent.id)
        yield f"{folder}/scores.json", _whole(await database.read(_scores, rules, agent))
        yield f"{folder}/trades.csv", chunks(trades_table(agent), "csv")
        yield f"{folder}/equity.csv", chunks(equity_table(agent, rules), "csv")
        yield f"{folder}/decisions.json", chunks(decisions_table(agent, end_ms), "json")
        yield f"{folder}/notes.json", chunks(notes_table(agent, end_ms), "json")
    yield "snapshots.jsonl", _snapshots(database, -1, None)


def _check_is_contest(rules: Rulebook) -> None:
    if not rules.is_contest:
        raise Refusal(
            Code.NOT_FOUND,
            "Only a contest has this export. This league is open to all and has no dates.",
            hint="Each agent's ledger, trades, equity and decisions can be downloaded from its page.",
        )


async def _whole(content: bytes) -> AsyncIterator[bytes]:
    yield content


def _scores(session: Session, rules: Rulebook, agent: Agent) -> bytes:
    scores = scores_before(session, rules, agent.id, None, _MOST_NIGHTS)
    prices = published_midnights(session, agent, scores[0][0]) if scores else []
    return encode(ScoreList([view for _, view in scores], None, prices)) + b"\n"


async def _snapshots(database: Database, after_ms: int, limit: int | None) -> AsyncIterator[bytes]:
    sent = 0
    while sent != limit and (found := await database.read(_snapshot_line, after_ms)) is not None:
        after_ms, line = found
        sent += 1
        yield line


def _snapshot_line(session: Session, after_ms: int) -> tuple[int, bytes] | None:
    if (found := whole_snapshot_after(session, after_ms)) is None:
        return None
    cycle_ms, snapshot, bars = found
    line = SnapshotLine(rfc3339(cycle_ms), Raw(snapshot), {market: Raw(packed) for market, packed in bars.items()})
    return cycle_ms, encode(line) + b"\n"
