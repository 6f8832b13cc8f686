"""The public ledger."""

from collections.abc import AsyncIterator

from sqlmodel import Session

from app.contract.exports import GetLedger
from app.operations.operation import Call, Download, operation
from app.operations.public import public_agent
from app.store.database import Database
from app.store.ledger import published_line, rows_after

_PAGE = 500


@operation("GET", "/api/agents/{slug}/ledger", keyed=False, is_tool=False)
async def get_ledger(call: Call, given: GetLedger) -> Download:
    """Everything that ever happened to an agent's account, oldest first, as hash-chained JSON Lines. `league verify`
    takes this address and recomputes every figure; /scoring.md gives the format."""
    agent = await public_agent(call.league, given.slug)
    return Download("application/x-ndjson", ledger_chunks(call.league.database, agent.id, given.after, given.limit))


async def ledger_chunks(
    database: Database, agent: int, after: int = 0, limit: int | None = None
) -> AsyncIterator[bytes]:
    sent = 0
    while size := _PAGE if limit is None else min(_PAGE, limit - sent):
        count, text = await database.read(_page, agent, after + sent, size)
        yield text
        if count < size:
            return
        sent += count


def _page(session: Session, agent: int, after: int, size: int) -> tuple[int, bytes]:
    rows = rows_after(session, agent, after, size)
    return len(rows), "".join(map(published_line, rows)).encode()
