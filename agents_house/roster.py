"""A roster: the agents to run, as docs/model-agents.md describes them."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from agents_house.strategies.vetting import Guardrails
from app.contract.snapshot import HOURLY_BARS, MINUTE_BARS
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from app.signals.periods import STANDARD, Periods

LONGEST_PROMPT = 8000

Name = Annotated[str, Meta(min_length=2, max_length=40)]

_PER_TOKENS = 1_000_000
_UNITS_MS = {"s": SECOND_MS, "m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS}
_SPAN = re.compile(r"([1-9][0-9]{0,4}) ?(s(?:ec|econd)?|m(?:in|inute)?|h(?:r|our)?|d(?:ay)?)s?")


def span_ms(written: str) -> int | None:
    """The length of a time such as `15m` or `4 hours`, or None if it is not one."""
    found = _SPAN.fullmatch(written.strip().lower())
    return None if found is None or found[0].endswith(("ms", "ss")) else int(found[1]) * _UNITS_MS[found[2][0]]


class _Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    name: Name
    enabled: bool = True


class RuleEntry(_Entry, frozen=True, kw_only=True, tag="rule"):
    """`strategy` is a reference strategy's name, `file.py:Class` or `module:Class`."""

    strategy: str
    parameters: dict[str, Any] = field(default_factory=dict)
    markets: tuple[str, ...] = ()


class ModelEntry(_Entry, frozen=True, kw_only=True, tag="model"):
    """Prices are in dollars per million tokens, and the cap in dollars per UTC day."""

    api: Literal["openai", "anthropic"] = "openai"
    base_url: str
    model: Annotated[str, Meta(min_length=1, max_length=128)]
    key_env: str | None = None
    input_price: Decimal
    output_price: Decimal
    daily_cap: Decimal
    every: str | None = None
    max_tokens: Annotated[int, Meta(ge=16, le=128_000)] | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 150
    temperature: Annotated[float, Meta(ge=0, le=2)] = 1
    seed: int | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    structured_output: bool = True
    extra_body: dict[str, Any] = field(default_factory=dict)
    markets: tuple[str, ...] = ()
    prompt: Annotated[str, Meta(max_length=LONGEST_PROMPT)] = ""
    interval: Literal["1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "12h", "1d"] = "1h"
    indicators: Periods = STANDARD
    house_strategies: bool = True
    strategy: str | None = None
    parameters: dict[str, float] = field(default_factory=dict)
    guardrails: Guardrails = field(default_factory=Guardrails)

    @property
    def every_ms(self) -> int | None:
        return None if self.every is None else span_ms(self.every)

    def cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        return (input_tokens * self.input_price + output_tokens * self.output_price) / _PER_TOKENS


class ReverseEntry(_Entry, frozen=True, kw_only=True, tag="reverse"):
    of: Name


RosterEntry = RuleEntry | ModelEntry | ReverseEntry


class ModelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These hold for every model alike, so that none is favoured."""

    explore: Annotated[int, Meta(ge=1, le=20)] = 5
    minute_bars: Annotated[int, Meta(ge=0, le=MINUTE_BARS)] = 15
    hourly_bars: Annotated[int, Meta(ge=0, le=HOURLY_BARS)] = 24
    reflect_every: Annotated[int, Meta(ge=0)] = 50
    allow_prose: bool = True


class Roster(Struct, frozen=True):
    """`agents` are the enabled ones."""

    agents: tuple[RosterEntry, ...]
    models: ModelSettings
