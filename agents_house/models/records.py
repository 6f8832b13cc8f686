"""An agent's record of its calls and decisions: in a local file at once, and in the league as soon as it answers."""

import asyncio
import logging
import secrets
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from agents_house.cycle import Cycle
from agents_house.state import StateError, StateFile
from app.concurrency import uninterrupted
from app.contract.journal import LONGEST_ACTION, LONGEST_REASONING, CallOutcome
from app.engine.codec import encode
from app.files import owner_only
from skill_league import AsyncClient
from skill_league.errors import LeagueError, Refused

log = logging.getLogger(__name__)

Stage = Literal["scan", "decide", "reflect", "reverse", "orders"]

_MOST_UNSENT = 100
# In bytes of JSON. Together they stay under the 64 KiB that a request may have.
_REASONING_ROOM, _TRANSCRIPT_ROOM = 8000, 54_000


class Record(Struct, kw_only=True, omit_defaults=True):
    """`cause` says what was not done, and why. `detail` is the provider's own text, and is never sent to the league."""

    id: str = field(default_factory=lambda: secrets.token_hex(12))
    at: str
    snapshot_id: str
    stage: Stage
    action: str = "hold"
    reasoning: str | None = None
    cause: str | None = None
    detail: str | None = None
    confidence: float | None = None
    strategy: str | None = None
    model: str | None = None
    call: CallOutcome | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: Decimal | None = None
    latency_ms: int | None = None
    prompt: str | None = None
    raw_reply: str | None = None


def hold_record(cycle: Cycle, stage: Stage, cause: str) -> Record:
    return Record(at=cycle.snapshot.at, snapshot_id=cycle.snapshot.id, stage=stage, cause=cause)


class _Pending(Struct):
    # What to record if the program dies before it can say more.
    unfinished: Record | None = None
    unsent: list[Record] = field(default_factory=list)


class Recorder:
    def __init__(self, name: str, client: AsyncClient, folder: Path) -> None:
        self._name, self._client, self._folder = name, client, folder
        self._pending = StateFile(folder / "pending.json", _Pending, _Pending())

    async def begin(self, record: Record) -> None:
        """Saves a provisional record. Unless `keep` or `add` follows, `catch_up` logs it as it then stands."""
        self._pending.value.unfinished = record
        await self._pending.save()

    async def keep(self, record: Record) -> None:
        """Records locally, and leaves the league's copy to be sent."""
        if record.cause is not None:
            log.warning(
                "%s, %s: %s%s", self._name, record.stage, record.cause, f" {record.detail!r}" * bool(record.detail)
            )
        else:
            log.info("%s, %s: %s", self._name, record.stage, record.action)
        pending = self._pending.value
        pending.unfinished, pending.unsent = None, [*pending.unsent, record][-_MOST_UNSENT:]
        await uninterrupted(asyncio.gather(asyncio.to_thread(self._append, record), self._pending.save()))

    async def add(self, record: Record) -> str | None:
        """Records and sends it. Returns the id of the league's decision, or None if sending must wait."""
        await self.keep(record)
        return await self._send()

    async def fail(self, record: Record) -> None:
        """Records a failed turn, after the model call that it interrupted, if any."""
        if (unfinished := self._pending.value.unfinished) is not None:
            await self.keep(unfinished)
        await self.add(record)

    async def catch_up(self) -> None:
        if (unfinished := self._pending.value.unfinished) is not None:
            await self.keep(unfinished)
        await self._send()

    async def _send(self) -> str | None:
        unsent, decision_id = self._pending.value.unsent, None
        while unsent:
            try:
                decision_id = await self._post(unsent[0])
            except LeagueError as error:
                log.warning("%s could not log a decision in the league: %s", self._name, error)
                if not isinstance(error, Refused) or error.retryable:
                    return None
                decision_id = None
            del unsent[0]
            await self._pending.save()
        return decision_id

    async def _post(self, record: Record) -> str:
        reasoning = " ".join(text for text in (record.cause, record.reasoning) if text)[:LONGEST_REASONING]
        first, *rest = _parts(record)
        figures = (
            "confidence",
            "strategy",
            "snapshot_id",
            "model",
            "call",
            "input_tokens",
            "output_tokens",
            "cost",
            "latency_ms",
        )
        reply = await self._client.log_decision(
            record.action[:LONGEST_ACTION],
            idempotency_key=record.id,
            **{name: getattr(record, name) for name in figures},
            reasoning=_fitted(reasoning, _REASONING_ROOM) or None,
            **first,
        )
        for number, part in enumerate(rest, 2):
            await self._client.log_decision(
                f"part {number} of {reply.decision.id}",
                idempotency_key=f"{record.id}/{number}",
                snapshot_id=record.snapshot_id,
                **part,
            )
        return reply.decision.id

    def _append(self, record: Record) -> None:
        path = self._folder / f"records-{record.at[:10]}.jsonl"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(path, "ab", opener=owner_only) as file:
                file.write(encode(record) + b"\n")
        except OSError as error:
            raise StateError(f"Cannot write {path}: {error.strerror}.") from None


def _parts(record: Record) -> list[dict[str, Any]]:
    """Splits the reply and the prompt over as many requests as they need."""
    parts: list[dict[str, Any]] = [{}]
    room = _TRANSCRIPT_ROOM
    for name, text in (("raw_reply", record.raw_reply), ("prompt", record.prompt)):
        while text:
            if piece := _fitted(text, room):
                parts[-1][name] = piece
            text, room = text[len(piece) :], room - len(encode(piece))
            if text:
                parts.append({})
                room = _TRANSCRIPT_ROOM
    return parts


def _fitted(text: str, room: int) -> str:
    """The longest start of `text` that fits in `room` bytes of JSON."""
    text = text[: max(room, 0)]
    while text and (size := len(encode(text))) > room:
        text = text[: len(text) * room // size]
    return text
