"""Finding the agent or the text that the operator names."""

import re

from sqlmodel import Session

from app.contract.fields import shown
from app.engine import events
from app.engine.orders import seq_of
from app.engine.refusal import Code, Refusal
from app.store.queries.agents import agent_row_named
from app.store.queries.hiding import Written
from app.store.queries.trades.amendments import order_amends, position_events
from app.store.queries.trading import find_order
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
    """The rows that hold the free text of a note, a decision, an order with its amends, or a whole trade."""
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
        digests = (_remarks_of_order if match[3] == "ord" else _remarks_of_trade)(session, agent, seq)
        found = [session.get(RemarkRow, (agent, digest)) for digest in digests if digest is not None]
    if not (rows := [row for row in found if row is not None]):
        raise Refusal(Code.NOT_FOUND, f"There is no {match[0]}, or it came with no text.")
    return rows


def _remarks_of_order(session: Session, agent: int, seq: int) -> set[str | None]:
    if (order := find_order(session, agent, seq)) is None:
        return set()
    return {order.remark, *(amend.remark for amend in order_amends(session, agent, [seq]))}


def _remarks_of_trade(session: Session, agent: int, seq: int) -> set[str | None]:
    digests: set[str | None] = set()
    for event in position_events(session, agent, seq):
        if isinstance(event, events.OrderAmended | events.PositionAmended):
            digests.add(event.remark)
        elif isinstance(event, events.OrderWaiting | events.OrderFilled):
            digests.add(event.order.remark)
            # An entry names its position only once it has filled.
            if event.order.intent == "entry" and (order_seq := seq_of("ord", agent, event.order.id)):
                digests |= _remarks_of_order(session, agent, order_seq)
    return digests
