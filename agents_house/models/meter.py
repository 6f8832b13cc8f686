"""Asks a model within its daily cap, and accounts for every call."""

import asyncio
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from agents_house.cycle import Cycle
from agents_house.models.completions import ProviderError
from agents_house.models.extraction import BadReply
from agents_house.models.providers import MODEST_TOKENS, Prompt, Provider
from agents_house.models.records import Record, Recorder, Stage
from agents_house.roster import ModelEntry
from agents_house.state import StateFile
from app.clock import Clock
from app.engine.money import ZERO, plain
from app.engine.times import DAY_MS, HOUR_MS, SECOND_MS, floor_ms, rfc3339

_Reply = TypeVar("_Reply")

_LONGEST_PAUSE_MS = HOUR_MS
_NO_COUNTS = "The provider gave no counts of tokens, so the most that the call could cost was charged to the cap."


class CapReached(Exception):
    """Raised only in practice, where holding for the rest of the run would give a false result."""


class _Spending(Struct):
    day_ms: Annotated[int, Meta(ge=0)]
    spent: Decimal
    paused_until_ms: int

    def __post_init__(self) -> None:
        if not self.spent.is_finite() or self.spent < 0:
            raise ValueError("spent must be a sum of dollars")


class Meter:
    """In practice the cap counts by the real day, not the run's, and a provider's pause is waited out."""

    def __init__(
        self, entry: ModelEntry, provider: Provider, recorder: Recorder, folder: Path, *, is_practice: bool
    ) -> None:
        self._entry, self._provider, self._recorder, self._is_practice = entry, provider, recorder, is_practice
        self._spending = StateFile(folder / "spending.json", _Spending, _Spending(0, ZERO, 0))

    async def ask(
        self, cycle: Cycle, stage: Stage, prompt: Prompt, read: Callable[[str], _Reply]
    ) -> tuple[_Reply | None, Record]:
        """The reply as parsed by `read`, or None with the cause in the record. The caller completes and adds that."""
        entry, snapshot = self._entry, cycle.snapshot
        record = Record(at=snapshot.at, snapshot_id=snapshot.id, stage=stage, model=entry.model, call="failed")
        self._begin_day(Clock().now_ms() if self._is_practice else cycle.at_ms)
        max_tokens = self._max_tokens(prompt)
        most = entry.cost(prompt.most_tokens, max_tokens)
        if (cause := await self._why_not(most)) is not None:
            record.cause = f"The model was not called: {cause}."
            return None, record
        # Charged before the call, so that a crash cannot lose what was spent.
        await self._charge(most)
        record.prompt, record.cause = prompt.text, "The runner was cut short during this call."
        await self._recorder.begin(record)
        started_s = time.monotonic()
        try:
            try:
                completion = await self._provider.complete(prompt, max_tokens)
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
        record.call, record.raw_reply = "answered", completion.text
        record.input_tokens, record.output_tokens = completion.input_tokens, completion.output_tokens
        if completion.input_tokens is None or completion.output_tokens is None:
            record.detail = _NO_COUNTS
        else:
            record.cost = entry.cost(completion.input_tokens, completion.output_tokens)
            await self._charge(record.cost - most)
        record.cause = "The turn was cut short before this reply was read."
        await self._recorder.begin(record)
        try:
            if completion.flaw is not None:
                raise BadReply(completion.flaw)
            reply = await asyncio.to_thread(read, completion.text)
        except BadReply as error:
            record.call, record.cause = "unreadable", str(error)
            return None, record
        record.cause = None
        return reply, record

    def _begin_day(self, now_ms: int) -> None:
        spending = self._spending.value
        if (day_ms := floor_ms(now_ms, DAY_MS)) > spending.day_ms:
            spending.day_ms, spending.spent = day_ms, ZERO

    def _max_tokens(self, prompt: Prompt) -> int:
        """The default gives way to the cap, so that a small cap still buys calls."""
        entry, usual = self._entry, self._provider.max_tokens
        fits = self._spending.value.spent + entry.cost(prompt.most_tokens, usual) <= entry.daily_cap
        return usual if fits or entry.max_tokens else MODEST_TOKENS

    async def _why_not(self, most: Decimal) -> str | None:
        spending, cap = self._spending.value, self._entry.daily_cap
        if (pause_ms := spending.paused_until_ms - Clock().now_ms()) > 0:
            if not self._is_practice:
                return f"its provider asked for a pause until {rfc3339(spending.paused_until_ms)}"
            await asyncio.sleep(pause_ms / SECOND_MS)
        if spending.spent + most <= cap:
            return None
        spent = plain(spending.spent)
        cause = f"${spent} of its daily cap of ${plain(cap)} is spent, and this call could cost ${plain(most)}"
        if self._is_practice:
            raise CapReached(f"{self._entry.name} has to stop: {cause}.")
        return cause

    async def _charge(self, dollars: Decimal) -> None:
        self._spending.value.spent += dollars
        await self._spending.save()
