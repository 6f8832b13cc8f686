"""An agent's row on the leaderboard."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from app.contract.replies import Time
from app.engine.accounts import Status


class Row(Struct, frozen=True, kw_only=True):
    """Scores are those of the last nightly run. An agent that is still sampling has no rank and no range."""

    slug: str
    name: str
    house: bool
    status: Status
    rank: int | None = None
    level: Literal["Trainee", "Trader", "Candidate"] = "Trainee"
    trades: int = 0
    trading_days: int = 0
    average_r: float | None = None
    skill: float | None = None
    range_high: float | None = None
    flags: tuple[str, ...] = ()
    skill_with_open: float | None = None
    evidence: float | None = None
    confirmed: bool = False
    crowd: float | None = None
    equity: Decimal
    return_pct: float
    excess_pct: float | None = None
    cost_adjusted_pct: float | None = None
    joined_at: Time
