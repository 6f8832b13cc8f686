"""Asks a model within its daily cap, and accounts for every call."""

import asyncio
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from agents_house.cycle import Cycle
from agents_house.models.providers import Prompt, Provider, ProviderError
from agents_house.models.records import Record, Recorder, Stage
from agents_house.models.replies import BadReply, json_in
from agents_house.roster import ModelEntry
from agents_house.state import StateFile
from app.clock import Clock
from app.engine.money import ZERO, plain
from app.engine.times import DAY_MS, HOUR_MS, SECOND_MS, floor_ms, rfc3339

_Reply = TypeVar("_Reply")

_PER_TOKENS = 1_000_000
# What a provider wraps around the messages.
_FRAMING_TOKENS = 100
_LONGEST_PAUSE_MS = HOUR_MS
_NO_COUNTS = "The provider gave no counts of tokens, so the most that the call could cost was charged to the cap."


class _Spending(Struct):
    day_ms: Annotated[int, Meta(ge=0)]
    spent: Decimal
    paused_until_ms: int

    def __post_init__(self) -> None:
        if not self.spent.is_finite() or self.spent < 0:
            raise ValueError("spent must be a sum of dollars")


class Meter:
    def __init__(
        self, entry: ModelEntry, provider: Provider, recorder: Recorder, folder: Path, *, allow_prose: bool
    ) -> None:
        self._entry, self._provider, self._recorder = entry, provider, recorder
        self._allow_prose = allow_prose
        self._spending = StateFile(folder / "spending.json", _Spending, _Spending(0, ZERO, 0))

    async def ask(
        self, cycle: Cycle, stage: Stage, prompt: Prompt, read: Callable[[Any], _Reply]
    ) -> tuple[_Reply | None, Record]:
        """The reply as parsed by `read`, or None with the cause in the record. The caller completes and adds that."""
        record = Record(at=cycle.snapshot.at, snapshot_id=cycle.snapshot.id, stage=stage, model=self._entry.model)
        # An upper bound on the cost, since no token is shorter than a byte.
        most = self._cost(len(prompt.text.encode()) + _FRAMING_TOKENS, self._entry.max_tokens)
        if (cause := self._why_not(cycle.at_ms, most)) is not None:
            record.cause = f"The model was not called: {cause}."
            return None, record
        # Charged before the call, so that a crash cannot lose what was spent.
        await self._charge(most)
        record.prompt, record.cause = prompt.text, "The runner was cut short during this call."
        await self._recorder.begin(record)
        started_s = time.monotonic()
        try:
            try:
                completion = await self._provider.complete(prompt)
            finally:
                record.latency_ms = round((time.monotonic() - started_s) * SECOND_MS)
        except asyncio.CancelledError:
            record.cause = "The model had not answered when the cycle ended or the runner stopped."
            await self._recorder.keep(record)
            raise
        except ProviderError as error:
            record.cause, record.detail = str(error), error.detail or None
            if error.pause_s:
                pause_ms = min(error.pause_s * SECOND_MS, _LONGEST_PAUSE_MS)
                self._spending.value.paused_until_ms = Clock().now_ms() + int(pause_ms)
            await self._charge(ZERO if error.may_be_billed else -most)
            return None, record
        record.raw_reply = completion.text
        record.input_tokens, record.output_tokens = completion.input_tokens, completion.output_tokens
        if completion.input_tokens is None or completion.output_tokens is None:
            record.detail = _NO_COUNTS
        else:
            record.cost = self._cost(completion.input_tokens, completion.output_tokens)
            await self._charge(record.cost - most)
        record.cause = "The turn was cut short before this reply was read."
        await self._recorder.begin(record)
        try:
            if completion.flaw is not None:
                raise BadReply(completion.flaw)
            reply = read(json_in(completion.text, allow_prose=self._allow_prose))
        except BadReply as error:
            record.cause = str(error)
            return None, record
        record.cause = None
        return reply, record

    def _why_not(self, at_ms: int, most: Decimal) -> str | None:
        spending, cap = self._spending.value, self._entry.daily_cap
        if (day_ms := floor_ms(at_ms, DAY_MS)) > spending.day_ms:
            spending.day_ms, spending.spent = day_ms, ZERO
        if Clock().now_ms() < spending.paused_until_ms:
            return f"its provider asked for a pause until {rfc3339(spending.paused_until_ms)}"
        if spending.spent + most > cap:
            spent = plain(spending.spent)
            return f"${spent} of its daily cap of ${plain(cap)} is spent, and this call could cost ${plain(most)}"
        return None

    def _cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        return (input_tokens * self._entry.input_price + output_tokens * self._entry.output_price) / _PER_TOKENS

    async def _charge(self, dollars: Decimal) -> None:
        self._spending.value.spent += dollars
        await self._spending.save()
