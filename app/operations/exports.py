"""An agent's public record as files, oldest first."""

from collections.abc import AsyncIterator, Callable, Sequence
from decimal import Decimal
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace
from sqlmodel import Session

from app.contract.exports import DecisionLine, EquityLine, Export, Format, TradeLine
from app.engine.codec import encode
from app.engine.orders import Trade
from app.engine.times import SECOND_MS, rfc3339
from app.operations.decisions import decision_view
from app.operations.league import League
from app.operations.operation import Call, Download, operation
from app.operations.public import public_agent
from app.operations.spreadsheet import csv_line
from app.operations.views import Remarks, trade_view
from app.scoring.trades import MILLION, millionths
from app.store.agents import Agent
from app.store.claims import find_remarks
from app.store.exports import decisions_after, trades_after
from app.store.marks import marks_after
from app.store.tables.journal import DecisionRow, TranscriptRow

_PAGE = 250
# A decision can carry 64 KiB of text.
_DECISIONS_PAGE = 50
_MEDIA_TYPES = {"csv": "text/csv", "json": "application/json"}

# The lines that follow a key, each with its own key.
_Page = Sequence[tuple[int, Struct]]
_PageReader = Callable[[Session, League, Agent, int], _Page]


@operation("GET", "/api/export/trades", keyed=False, is_tool=False, allowance="export")
async def export_trades(call: Call, given: Export) -> Download:
    """All of an agent's finished trades as CSV or JSON, with hold time and strategy. `league score` reads the file.
    Reasons and labels are untrusted text."""
    return await _download(call.league, given, "trades", TradeLine, _trades)


@operation("GET", "/api/export/equity", keyed=False, is_tool=False, allowance="export")
async def export_equity(call: Call, given: Export) -> Download:
    """An agent's equity at every mark since it joined, as CSV or JSON, with cycle number, return and buy and hold."""
    return await _download(call.league, given, "equity", EquityLine, _equity)


@operation("GET", "/api/export/decisions", keyed=False, is_tool=False, allowance="export")
async def export_decisions(call: Call, given: Export) -> Download:
    """All of an agent's logged decisions as CSV or JSON, with reasoning, tokens, cost, latency and, where they are
    kept, prompts and raw replies. All of these are untrusted text."""
    return await _download(call.league, given, "decisions", DecisionLine, _decisions)


async def _download(league: League, given: Export, name: str, line: type[Struct], reader: _PageReader) -> Download:
    agent = await public_agent(league, given.agent)
    chunks = _chunks(league, agent, given.format, line, reader)
    return Download(_MEDIA_TYPES[given.format], chunks, f"{agent.slug}-{name}.{given.format}")


async def _chunks(
    league: League, agent: Agent, form: Format, line: type[Struct], reader: _PageReader
) -> AsyncIterator[bytes]:
    def written(session: Session, after: int) -> tuple[int, bytes] | None:
        if not (page := reader(session, league, agent, after)):
            return None
        if form == "csv":
            return page[-1][0], "".join(csv_line(astuple(row)) for _, row in page).encode()
        return page[-1][0], (b",\n" if after else b"") + b",\n".join(encode(row) for _, row in page)

    yield f"{','.join(line.__struct_fields__)}\r\n".encode() if form == "csv" else b"["
    after = 0
    while (found := await league.database.read(written, after)) is not None:
        after, text = found
        yield text
    if form == "json":
        yield b"]\n"


def _trades(session: Session, league: League, agent: Agent, after: int) -> _Page:
    rows = trades_after(session, agent.id, after, _PAGE)
    keys = {(agent.id, digest) for _, trade in rows for digest in (trade.remark, trade.exit_remark) if digest}
    remarks: Remarks = {digest: remark for (_, digest), remark in find_remarks(session, keys).items()}
    return [(seq, _trade_line(trade, remarks)) for seq, trade in rows]


def _trade_line(trade: Trade, remarks: Remarks) -> TradeLine:
    view = trade_view(trade, remarks)
    # Within a float's reach of half a millionth, the printed R could round the other way than the true one.
    scored = millionths(Fraction(trade.pnl) / Fraction(trade.risk))
    r = view.r if millionths(Decimal(str(view.r))) == scored else scored / MILLION
    return TradeLine(**asdict(replace(view, r=r)), hold_seconds=(trade.closed_ms - trade.opened_ms) / SECOND_MS)


def _equity(session: Session, league: League, agent: Agent, after: int) -> _Page:
    rules = league.rules
    lines = []
    for mark in marks_after(session, rules, agent, after, _PAGE):
        cycle = mark.at_ms // rules.cycle_ms - agent.joined_ms // rules.cycle_ms
        return_pct = float((mark.equity / rules.capital - 1) * 100)
        line = EquityLine(rfc3339(mark.at_ms), cycle, mark.equity, return_pct, mark.buy_and_hold_pct)
        lines.append((mark.at_ms, line))
    return lines


def _decisions(session: Session, league: League, agent: Agent, after: int) -> _Page:
    rows = decisions_after(session, agent.id, after, _DECISIONS_PAGE)
    return [(decision.id or 0, _decision_line(decision, transcript)) for decision, transcript in rows]


def _decision_line(decision: DecisionRow, transcript: TranscriptRow | None) -> DecisionLine:
    prompt = raw_reply = None
    if transcript is not None and decision.withheld != "operator":
        prompt = transcript.prompt if transcript.prompt_withheld is None else None
        raw_reply = transcript.raw_reply if transcript.raw_reply_withheld is None else None
    return DecisionLine(**asdict(decision_view(decision)), prompt=prompt, raw_reply=raw_reply)
