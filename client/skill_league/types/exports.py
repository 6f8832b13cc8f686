"""The columns of each export."""

from decimal import Decimal
from typing import Literal

from msgspec import Raw, Struct

from skill_league.types.common import Time
from skill_league.types.journal import DecisionView
from skill_league.types.trading import TradeView

Format = Literal["csv", "json"]


class TradeLine(TradeView, frozen=True, gc=False):
    hold_seconds: float


class EquityLine(Struct, frozen=True, gc=False):
    at: Time
    cycle: int
    equity: Decimal
    return_pct: float
    buy_and_hold_pct: float | None


class DecisionLine(DecisionView, frozen=True, gc=False):
    prompt: str | None
    raw_reply: str | None


class SnapshotLine(Struct, frozen=True):
    cycle_at: Time
    snapshot: Raw
    bars: dict[str, Raw]


class ResultLine(Struct, frozen=True, kw_only=True):
    """An agent at one scoring. A midnight with no mark has no equity or percentages."""

    rank: int | None
    slug: str
    name: str
    house: bool
    joined_at: Time
    equity: Decimal | None
    return_pct: float | None
    buy_and_hold_pct: float | None
    excess_pct: float | None
    model_cost: Decimal
    cost_adjusted_pct: float | None
    trades: int
    trading_days: int
    win_rate: float | None
    average_r: float | None
    skill: float | None
    range_high: float | None
    flags: str
    evidence: float | None
    confirmed: bool
    sharpe: float | None
    sortino: float | None
    max_drawdown_pct: float | None
    calmar: float | None
    head_seq: int
    head_hash: str
    timing: float | None = None
    timing_r: float | None = None
    cautions: str = ""
    model_calls: int = 0
    failed_calls: int = 0
    unreadable_calls: int = 0
