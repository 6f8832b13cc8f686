"""An agent's public record as files, oldest first."""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from msgspec.structs import asdict, replace
from sqlmodel import Session

from app.access.call import Call
from app.contract.exports import DecisionLine, EquityLine, Export, TradeLine
from app.contract.journal import NoteView
from app.engine.orders import Trade
from app.engine.rulebook import Rulebook
from app.engine.times import NEVER_MS, SECOND_MS, rfc3339
from app.exports.downloads import Download
from app.exports.paged_files import ExportTable, Page, table_chunks
from app.leaderboard.reviews import MinuteBars
from app.operations.decisions import decision_line
from app.operations.journal import note_view
from app.operations.operation import operation
from app.review.excursions import FindBars
from app.review.facts import TradeFacts
from app.runtime.league import League
from app.scoring.trades import MILLION, millionths
from app.store.queries.agents import Agent
from app.store.queries.journal import decisions_after, public_notes_after
from app.store.queries.marks import Mark, marks_after
from app.store.queries.trades.trade_facts import StoredBars, excursions_of
from app.store.queries.trades.trade_filter import remarks_of
from app.store.queries.trading import trades_after
from app.views.public_agent import public_agent
from app.views.trading import Remarks, trade_view

_PAGE = 250
# A decision can carry 64 KiB of text.
_DECISIONS_PAGE = 50
_MEDIA_TYPES = {"csv": "text/csv", "json": "application/json"}


@operation("GET", "/api/export/trades", keyed=False, is_tool=False, allowance="export")
async def export_trades(call: Call, given: Export) -> Download:
    """All of an agent's finished trades as CSV or JSON, with hold time and strategy. `league score` reads the file.
    Reasons and labels are untrusted text."""
    agent = await public_agent(call.league, given.agent)
    return _download(call.league, agent, given, "trades", trades_table(agent, call.league.singleton(MinuteBars).finder))


@operation("GET", "/api/export/equity", keyed=False, is_tool=False, allowance="export")
async def export_equity(call: Call, given: Export) -> Download:
    """An agent's equity at every mark since it joined, as CSV or JSON, with cycle number, return and buy and hold."""
    agent = await public_agent(call.league, given.agent)
    return _download(call.league, agent, given, "equity", equity_table(agent, call.league.rules))


@operation("GET", "/api/export/decisions", keyed=False, is_tool=False, allowance="export")
async def export_decisions(call: Call, given: Export) -> Download:
    """All of an agent's logged decisions as CSV or JSON, with reasoning, tokens, cost, latency and, where they are
    kept, prompts and raw replies. All of these are untrusted text."""
    agent = await public_agent(call.league, given.agent)
    return _download(call.league, agent, given, "decisions", decisions_table(agent))


def _download(league: League, agent: Agent, given: Export, name: str, table: ExportTable) -> Download:
    chunks = table_chunks(league.database, table, given.format)
    return Download(_MEDIA_TYPES[given.format], chunks, f"{agent.slug}-{name}.{given.format}")


def trades_table(agent: Agent, finder: Callable[[Session], FindBars] = StoredBars) -> ExportTable:
    def page_after(session: Session, after: int) -> Page:
        rows = trades_after(session, agent.id, after, _PAGE)
        trades = [trade for _, trade in rows]
        remarks = remarks_of(session, agent.id, trades)
        measured = excursions_of(session, agent.id, trades, finder(session))
        return [(seq, trade_line(trade, remarks, measured.get(trade.id))) for seq, trade in rows]

    return ExportTable(TradeLine, page_after)


def equity_table(agent: Agent, rules: Rulebook) -> ExportTable:
    def line(mark: Mark) -> EquityLine:
        cycle = mark.at_ms // rules.cycle_ms - agent.joined_ms // rules.cycle_ms
        return_pct = float((mark.equity / rules.joined_under(agent.id).capital - 1) * 100)
        return EquityLine(rfc3339(mark.at_ms), cycle, mark.equity, return_pct, mark.buy_and_hold_pct)

    def page_after(session: Session, after: int) -> Page:
        return [(mark.at_ms, line(mark)) for mark in marks_after(session, rules, agent, after, _PAGE)]

    return ExportTable(EquityLine, page_after)


def decisions_table(agent: Agent, before_ms: int = NEVER_MS) -> ExportTable:
    def page_after(session: Session, after: int) -> Page:
        rows = decisions_after(session, agent.id, after, _DECISIONS_PAGE)
        # An agent's decisions never go back in time, so the first that is too late ends the file.
        return [(row.id or 0, decision_line(row, transcript)) for row, transcript in rows if row.at_ms < before_ms]

    return ExportTable(DecisionLine, page_after)


def notes_table(agent: Agent, before_ms: int) -> ExportTable:
    def page_after(session: Session, after: int) -> Page:
        rows = public_notes_after(session, agent.id, after, before_ms, _PAGE)
        return [(note.id or 0, note_view(note, public=True)) for note in rows]

    return ExportTable(NoteView, page_after)


def trade_line(trade: Trade, remarks: Remarks, facts: TradeFacts | None) -> TradeLine:
    view = trade_view(trade, remarks, facts)
    # Near half a millionth, the printed float could round the other way from the exact R that is scored.
    scored = millionths(Fraction(trade.pnl) / Fraction(trade.risk))
    r = view.r if millionths(Decimal(str(view.r))) == scored else scored / MILLION
    return TradeLine(**asdict(replace(view, r=r)), hold_seconds=(trade.closed_ms - trade.opened_ms) / SECOND_MS)
