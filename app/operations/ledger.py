"""The public ledger."""

from collections.abc import AsyncIterator

from app.access.call import Call
from app.access.gate import Gate
from app.contract.exports import GetLedger
from app.exports.downloads import Download, Downloads
from app.operations.operation import operation
from app.store.db.database import Database
from app.store.ledger import published_lines
from app.store.queries.agent_queries import head_seqs
from app.views.public_agent import public_agent

# A download this long counts as an export. It takes so long to verify that serial checks stay within that limit.
ENTRIES_OF_AN_EXPORT = 50_000

_PAGE = 500
_MEDIA_TYPE = "application/x-ndjson"


@operation("GET", "/api/agents/{slug}/ledger", keyed=False, is_tool=False, paced=True)
async def get_ledger(call: Call, given: GetLedger) -> Download:
    """Everything that ever happened to an agent's account, oldest first, as hash-chained JSON Lines. `league verify`
    takes this address and recomputes every figure; /scoring.md gives the format."""
    league, database = call.league, call.league.database
    agent = await public_agent(league, given.slug)
    left = (await database.read_raw(head_seqs, [agent.id])).get(agent.id, 0) - given.after
    entries = min(left, given.limit or left)
    filename = f"{agent.slug}-ledger.jsonl"
    if entries <= _PAGE:
        lines = await database.read_raw(published_lines, agent.id, given.after, entries)
        return Download(_MEDIA_TYPE, "".join(lines).encode(), filename)
    if entries >= ENTRIES_OF_AN_EXPORT:
        # Checked first, so that a refused download does not count against the export limit.
        league.singleton(Downloads).check_room(call)
        await league.singleton(Gate).take_export(call)
    return Download(_MEDIA_TYPE, ledger_chunks(database, agent.id, given.after, given.limit), filename)


async def ledger_chunks(
    database: Database, agent: int, after: int = 0, limit: int | None = None
) -> AsyncIterator[bytes]:
    sent = 0
    while size := _PAGE if limit is None else min(_PAGE, limit - sent):
        lines = await database.read_raw(published_lines, agent, after + sent, size)
        yield "".join(lines).encode()
        if len(lines) < size:
            return
        sent += size
