"""Finding the agent or the text that the operator names."""

import re

from sqlmodel import Session

from app.contract.fields import shown
from app.engine.orders import make_id
from app.engine.refusal import Code, Refusal
from app.store.queries.agents import agent_row_named
from app.store.queries.hiding import Written
from app.store.queries.trading import find_account, find_order, find_trade
from app.store.tables.agents import AgentRow
from app.store.tables.journal import DecisionRow, NoteRow
from app.store.tables.trading import RemarkRow

_TEXT_ID = re.compile(r"(note|dec)_([0-9]{1,15})|(ord|pos)_([0-9]{1,15})_([0-9]{1,15})")


def named_agent(session: Session, name: str) -> AgentRow:
    row = agent_row_named(session, name.strip()) if is_storable(name) else None
    if row is None:
        hint = "Give its slug, which ends the address of its page, or its exact name."
        raise Refusal(Code.NOT_FOUND, f"There is no agent {shown(name)}.", hint=hint)
    return row


def is_storable(text: str) -> bool:
    """PostgreSQL takes no NUL, and neither database a lone surrogate, which is how a bad byte in argv arrives."""
    return re.search("[\0\ud800-\udfff]", text) is None


def texts_of(session: Session, identifier: str) -> list[Written]:
    """The rows that hold the free text of a note, a decision, an order, or a trade's entry and exit."""
    if (match := _TEXT_ID.fullmatch(identifier.strip().lower())) is None:
        hint = "Ids look like ord_7_12, pos_7_12, note_3 and dec_5."
        raise Refusal(Code.INVALID_REQUEST, f"{shown(identifier)} is not the id of a text.", hint=hint)
    found: list[Written | None]
    if match[1] == "note":
        found = [session.get(NoteRow, int(match[2]))]
    elif match[1] == "dec":
        found = [session.get(DecisionRow, int(match[2]))]
    else:
        agent, seq = int(match[4]), int(match[5])
        digests = _remarks_of(session, match[3], agent, seq)
        found = [session.get(RemarkRow, (agent, digest)) for digest in digests if digest is not None]
    if not (rows := [row for row in found if row is not None]):
        raise Refusal(Code.NOT_FOUND, f"There is no {match[0]}, or it came with no text.")
    return rows


def _remarks_of(session: Session, kind: str, agent: int, seq: int) -> list[str | None]:
    if kind == "ord":
        order = find_order(session, agent, seq)
        return [] if order is None else [order.remark]
    if (trade := find_trade(session, agent, seq)) is not None:
        return [trade.remark, trade.exit_remark]
    stored = find_account(session, agent)
    positions = () if stored is None else stored.account.positions.values()
    return [position.remark for position in positions if position.id == make_id("pos", agent, seq)]
