"""A roster: the agents to run, as docs/model-agents.md describes them."""

from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from agents_house.strategies.vetting import Guardrails
from app.contract.snapshot import HOURLY_BARS, MINUTE_BARS
from app.signals.periods import STANDARD, Periods

Name = Annotated[str, Meta(min_length=2, max_length=40)]


class _Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    name: Name
    enabled: bool = True


class RuleEntry(_Entry, frozen=True, kw_only=True, tag="rule"):
    strategy: str
    parameters: dict[str, float] = field(default_factory=dict)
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
    max_tokens: Annotated[int, Meta(ge=16, le=128_000)] = 4096
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 75
    markets: tuple[str, ...] = ()
    prompt: Annotated[str, Meta(max_length=8000)] = ""
    interval: Literal["1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "12h", "1d"] = "1h"
    indicators: Periods = STANDARD
    strategy: str | None = None
    parameters: dict[str, float] = field(default_factory=dict)
    guardrails: Guardrails = field(default_factory=Guardrails)


class ReverseEntry(_Entry, frozen=True, kw_only=True, tag="reverse"):
    of: Name


RosterEntry = RuleEntry | ModelEntry | ReverseEntry


class ModelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These hold for every model alike, so that none is favoured."""

    explore: Annotated[int, Meta(ge=1, le=20)] = 5
    minute_bars: Annotated[int, Meta(ge=0, le=MINUTE_BARS)] = 15
    hourly_bars: Annotated[int, Meta(ge=0, le=HOURLY_BARS)] = 24
    reflect_every: Annotated[int, Meta(ge=0)] = 50
    allow_prose: bool = False


class Roster(Struct, frozen=True):
    """`agents` are the enabled ones."""

    agents: tuple[RosterEntry, ...]
    models: ModelSettings
