"""Erasing all that an agent wrote or said of itself. Its ledger, trades and scores hold none of it, and stay."""

from collections.abc import Collection

from sqlmodel import Session, col, delete, select, update

from app.store.queries.agents import agent_of, change_slug
from app.store.queries.blocks import agent_subject, lift_blocks
from app.store.queries.hiding import drop_from_results
from app.store.queries.owners import agents_of_owner
from app.store.queries.practice import delete_runs_of
from app.store.queries.record_version import note_moderation
from app.store.queries.reviews import recount_review
from app.store.tables.agents import AgentRow, OwnerRow
from app.store.tables.journal import DecisionRow, NoteRow, TranscriptRow
from app.store.tables.moderation import HiddenValue
from app.store.tables.trading import RemarkRow
from app.store.tables.webhooks import WebhookRow

# No name's skeleton holds a colon.
_ERASED = "erased:"
_TABLES_OF_TEXT = (RemarkRow, NoteRow, HiddenValue, WebhookRow)
# A decision's row stays, because its cost counts in the agent's published results.
_TEXTS_OF_A_DECISION = ("id_digest", "action", "reasoning", "withheld", "strategy", "snapshot_id", "model")


def is_erased(row: AgentRow) -> bool:
    return row.skeleton.startswith(_ERASED)


def erase_agent(session: Session, row: AgentRow) -> None:
    agent = agent_of(row).id
    change_slug(session, row, f"erased-{agent}")
    row.name, row.skeleton = f"Erased agent {agent}", f"{_ERASED}{agent}"
    row.about = row.source = row.client = row.label = row.model = row.homepage = None
    disown(session, row)

    decisions = select(DecisionRow.id).where(DecisionRow.agent_id == agent)
    session.exec(delete(TranscriptRow).where(col(TranscriptRow.decision_id).in_(decisions)))
    session.exec(
        update(DecisionRow).where(col(DecisionRow.agent_id) == agent).values(dict.fromkeys(_TEXTS_OF_A_DECISION))
    )
    for table in _TABLES_OF_TEXT:
        session.exec(delete(table).where(col(table.agent_id) == agent))
    delete_runs_of(session, agent)
    drop_from_results(session, agent, None)
    recount_review(session, agent)
    # A block's reason may name it.
    lift_blocks(session, agent_subject(agent))


def drop_erased_labels(session: Session, agents: Collection[int]) -> None:
    """For standings that have just been written: a run may have read an agent's labels before it was erased."""
    # The lock waits for an erasure that is under way, which cannot see the new rows.
    rows = select(AgentRow.id, AgentRow.skeleton).where(col(AgentRow.id).in_(agents)).order_by(col(AgentRow.id))
    for agent, skeleton in session.exec(rows.with_for_update(read=True)).all():
        if agent is not None and skeleton.startswith(_ERASED):
            drop_from_results(session, agent, None)


def disown(session: Session, row: AgentRow) -> None:
    """Parts the agent from its owner and from that owner's other agents. An owner who has no other is deleted."""
    owner, row.owner_id, row.succeeds_id = row.owner_id, None, None
    session.exec(update(AgentRow).where(col(AgentRow.succeeds_id) == row.id).values(succeeds_id=None))
    if owner is not None and not agents_of_owner(session, owner):
        session.exec(delete(OwnerRow).where(col(OwnerRow.id) == owner))
    note_moderation(session)
