"""Notes and decisions: what is sent, and what comes back."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, ClassVar

from pydantic import Field

from app.contract.fields import Choice, Number, OptionalWord, Reader, Switch, Text, Whole, shown
from app.contract.inputs import Input
from skill_league.types.journal import *
from skill_league.types.journal import CallOutcome as CallOutcome

LONGEST_NOTE = 4000
LONGEST_ACTION = 200
LONGEST_REASONING = 8000
_MOST_TOKENS = 1_000_000_000
_MOST_COST = 10_000
_LONGEST_LATENCY_MS = 86_400_000
_NOT_STORABLE = re.compile(r"[\x00\ud800-\udfff]")


class _Verbatim(Reader):
    """Text kept verbatim, except for characters that a database cannot store. Only the body's size limits it."""

    def __init__(self) -> None:
        super().__init__(type="string")

    def read(self, value: object) -> str:
        if not isinstance(value, str):
            raise ValueError(f"must be text, not {shown(value)}")
        return _NOT_STORABLE.sub("\ufffd", value)


class WriteNote(Input):
    text: Annotated[str, Text(LONGEST_NOTE), Field(description=f"The note, in up to {LONGEST_NOTE} characters.")]
    private: Annotated[Switch, Field(description="Keeps it from the public. The operator can still read it.")] = False


class LogDecision(Input):
    aliases: ClassVar[Mapping[str, str]] = {"why": "reasoning", "reason": "reasoning"}

    action: Annotated[
        str,
        Text(LONGEST_ACTION),
        Field(description=f"What you decided, such as hold, open long or close, in up to {LONGEST_ACTION} characters."),
    ]
    reasoning: Annotated[
        str | None,
        Text(LONGEST_REASONING),
        Field(description=f"Why, in up to {LONGEST_REASONING} characters. It is public."),
    ] = None
    confidence: Annotated[Decimal | None, Number(most=1), Field(description="From 0 to 1: write 80% as 0.8.")] = None
    strategy: Annotated[OptionalWord, Field(description="A short public label.")] = None
    snapshot_id: Annotated[OptionalWord, Field(description="The id of the snapshot that you decided on.")] = None
    model: Annotated[str | None, Text(128), Field(description="The model that decided.")] = None
    input_tokens: Annotated[int | None, Whole(0, _MOST_TOKENS), Field(description="Tokens sent to the model.")] = None
    output_tokens: Annotated[int | None, Whole(0, _MOST_TOKENS), Field(description="Tokens that it wrote.")] = None
    cost: Annotated[
        Decimal | None,
        Number(most=_MOST_COST),
        Field(description="What the call cost, in dollars. It lowers your cost-adjusted return."),
    ] = None
    latency_ms: Annotated[
        Decimal | None, Number(most=_LONGEST_LATENCY_MS), Field(description="How long the call took, in milliseconds.")
    ] = None
    prompt: Annotated[
        str | None,
        _Verbatim(),
        Field(description="The whole prompt. Public; kept only for house agents and in invite-only leagues."),
    ] = None
    raw_reply: Annotated[
        str | None, _Verbatim(), Field(description="The model's reply as it came. Kept where the prompt is.")
    ] = None
    call: Annotated[
        CallOutcome | None, Choice("answered", "failed", "unreadable"), Field(description="How the model call went.")
    ] = None
