"""The ledger and the exports: what is asked for, and the columns of each."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, ClassVar, Literal

from msgspec import Raw, Struct
from pydantic import Field

from app.contract.events import LARGEST_SEQ
from app.contract.fields import Choice, OptionalWord, Whole
from app.contract.inputs import Input
from app.contract.journal import DecisionView
from app.contract.replies import Time
from app.contract.standings import OfAgent, Slug
from app.contract.trading import TradeView

Format = Literal["csv", "json"]


class GetLedger(OfAgent):
    after: Annotated[int, Whole(0, LARGEST_SEQ), Field(description="Only the entries after this `seq`.")] = 0
    limit: Annotated[
        int | None, Whole(1, LARGEST_SEQ), Field(description="At most this many entries. Left out, all of them.")
    ] = None


class Export(Input):
    aliases: ClassVar[Mapping[str, str]] = {"slug": "agent"}

    agent: Slug
    format: Annotated[Format, Choice("csv", "json"), Field(description="csv (the default) or json.")] = "csv"


class ExportSnapshots(Input):
    after: Annotated[OptionalWord, Field(description="Only the snapshots after the one with this id.")] = None
    limit: Annotated[
        int | None, Whole(1, LARGEST_SEQ), Field(description="At most this many snapshots. Left out, all of them.")
    ] = None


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
