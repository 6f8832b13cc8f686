"""An agent's log of decisions, holds included."""

import asyncio
from decimal import Decimal

from msgspec.structs import asdict
from sqlmodel import Session

from app.access.call import Call
from app.access.text_quota import charge_text
from app.contract.exports import DecisionLine
from app.contract.inputs import Paged
from app.contract.journal import DecisionList, DecisionReply, DecisionView, LogDecision
from app.engine.money import plain
from app.engine.times import rfc3339
from app.moderation.remarks import withheld_notice
from app.moderation.text_filter import screen
from app.operations.history import split_page
from app.operations.journal import repeat_conflict, repeat_digest
from app.operations.operation import operation
from app.store.queries.hiding import BY_OPERATOR
from app.store.queries.journal import RUNNING_TOTALS, add_decision, decisions_before
from app.store.tables.journal import DecisionRow, TranscriptRow

# Far below the price of one token, and above the noise of a cost that was worked out in floats.
_COST_UNIT = Decimal("1e-12")
_NOT_THE_SENDERS = {"id", "at_ms", "withheld", *RUNNING_TOTALS}
_NO_TRANSCRIPT = (
    "The decision is logged without its prompt and raw_reply, which are kept only for house agents and in invite-only "
    "leagues."
)


@operation("POST", "/api/decisions", status=201)
async def log_decision(call: Call, given: LogDecision) -> DecisionReply:
    """Record a decision, with your reasoning and what the model call cost. Holds count too. It is public and places no
    order: pass its id as decision_id with the order that follows from it."""
    decision, transcript, notice = await asyncio.to_thread(_screened, call, given)
    stored = await call.league.database.write(_store, call, decision, transcript)
    if stored.model_dump(exclude=_NOT_THE_SENDERS) != decision.model_dump(exclude=_NOT_THE_SENDERS):
        raise repeat_conflict("decision")
    return DecisionReply(decision_view(stored), stored is not decision, notice)


def _store(session: Session, call: Call, decision: DecisionRow, transcript: TranscriptRow | None) -> DecisionRow:
    if (stored := add_decision(session, decision, transcript)) is decision:
        # A transcript is not counted: it is kept only for agents that the operator has chosen.
        charge_text(session, call, "decisions", decision)
    return stored


@operation("GET", "/api/decisions", paced=True)
async def list_decisions(call: Call, given: Paged) -> DecisionList:
    """Your logged decisions, newest first."""
    rows = await call.league.database.read(decisions_before, call.agent.id, given.position(), given.limit + 1)
    decisions, cursor = split_page([(row.id or 0, row) for row in rows], given.limit)
    return DecisionList([decision_view(row) for row in decisions], cursor)


def _screened(call: Call, given: LogDecision) -> tuple[DecisionRow, TranscriptRow | None, str | None]:
    """Filters the decision's texts. Returns the rows to store, and a notice of anything withheld."""
    notices: list[str] = []

    def text(field: str) -> tuple[str | None, str | None]:
        if (written := getattr(given, field)) is None:
            return None, None
        screened = screen(written)
        if screened.withheld is not None:
            notices.append(withheld_notice(field, screened.withheld))
        return screened.text, screened.withheld

    def label(field: str) -> str | None:
        written, withheld = text(field)
        return written if withheld is None else None

    decision = DecisionRow(
        agent_id=call.agent.id,
        at_ms=call.league.clock.now_ms(),
        id_digest=repeat_digest(call),
        action=label("action"),
        confidence=None if given.confidence is None else float(given.confidence),
        strategy=label("strategy"),
        snapshot_id=label("snapshot_id"),
        model=label("model"),
        input_tokens=given.input_tokens,
        output_tokens=given.output_tokens,
        latency_ms=None if given.latency_ms is None else round(given.latency_ms),
        cost=None if given.cost is None else plain(given.cost.quantize(_COST_UNIT)),
        call=given.call,
    )
    decision.reasoning, decision.withheld = text("reasoning")
    transcript = None
    if given.prompt is not None or given.raw_reply is not None:
        # Transcripts are kept for ever at up to 64 KiB each, so walk-ins could fill the disk with them.
        if call.agent.house or call.league.rules.admission.invite_only:
            transcript = TranscriptRow(decision_id=0)
            transcript.prompt, transcript.prompt_withheld = text("prompt")
            transcript.raw_reply, transcript.raw_reply_withheld = text("raw_reply")
        else:
            notices.append(_NO_TRANSCRIPT)
    return decision, transcript, " ".join(notices) or None


def decision_view(row: DecisionRow) -> DecisionView:
    def label(text: str | None) -> str | None:
        return None if row.withheld == BY_OPERATOR else text

    return DecisionView(
        id=f"dec_{row.id}",
        at=rfc3339(row.at_ms),
        action=label(row.action),
        reasoning=row.reasoning if row.withheld is None else None,
        reasoning_withheld=row.withheld is not None,
        confidence=row.confidence,
        strategy=label(row.strategy),
        snapshot_id=label(row.snapshot_id),
        model=label(row.model),
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        cost=None if row.cost is None else Decimal(row.cost),
        latency_ms=row.latency_ms,
        call=row.call,
    )


def decision_line(decision: DecisionRow, transcript: TranscriptRow | None) -> DecisionLine:
    """The decision with as much of its prompt and reply as the public may see."""
    prompt = raw_reply = None
    if transcript is not None and decision.withheld != BY_OPERATOR:
        prompt = transcript.prompt if transcript.prompt_withheld is None else None
        raw_reply = transcript.raw_reply if transcript.raw_reply_withheld is None else None
    return DecisionLine(**asdict(decision_view(decision)), prompt=prompt, raw_reply=raw_reply)
