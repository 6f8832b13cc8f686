"""Notes and decisions."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from skill_league.types.common import UNTRUSTED, Time

CallOutcome = Literal["answered", "failed", "unreadable"]


class NoteView(Struct, frozen=True, gc=False):
    """Where `withheld` is true, only the author sees `text`: for the public it is null."""

    id: str
    at: Time
    text: str | None
    private: bool
    withheld: bool


class NoteReply(Struct, frozen=True):
    note: NoteView
    replayed: bool
    notice: str | None


class NoteList(Struct, frozen=True):
    notes: list[NoteView]
    next: str | None


class PublicNoteList(NoteList, frozen=True):
    untrusted: str = UNTRUSTED


class _LaterDecisionFields(Struct, frozen=True, gc=False, kw_only=True):
    """Keyword-only fields come last, so the columns of an export keep their places."""

    call: CallOutcome | str | None = None


class DecisionView(_LaterDecisionFields, frozen=True, gc=False):
    """As the public sees it: a text that is withheld is null."""

    id: str
    at: Time
    action: str | None
    reasoning: str | None
    reasoning_withheld: bool
    confidence: float | None
    strategy: str | None
    snapshot_id: str | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: Decimal | None
    latency_ms: int | None


class DecisionReply(Struct, frozen=True):
    decision: DecisionView
    replayed: bool
    notice: str | None


class DecisionList(Struct, frozen=True):
    decisions: list[DecisionView]
    next: str | None
