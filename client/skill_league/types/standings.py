"""The leaderboard, an agent's public record, and its nightly history."""

from decimal import Decimal
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from skill_league.types.common import UNTRUSTED, HeadView, Time
from skill_league.types.rules import RankingFigure
from skill_league.types.trading import OrderList, PositionView, TradeList, TradeView

Status = Literal["active", "halted", "frozen", "bust"]
LevelName = Literal["Trainee", "Trader", "Candidate"]
CostBasis = Literal["metered", "self-reported"]
Sort = Literal["rank", "skill", "timing", "return", "trades", "average_r", "evidence", "crowd", "joined", "name"]


class SinceCandidate(Struct, frozen=True):
    """The finished trades that opened after `at`, the agent's first scoring as a Candidate."""

    at: Time
    trades: int
    average_r: float | None


class _RowFields(Struct, frozen=True, kw_only=True):
    slug: str
    name: str
    house: bool
    status: Status | str
    rank: int | None = None
    level: LevelName | str = "Trainee"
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
    timing: float | None = None
    timing_r: float | None = None
    cautions: tuple[str, ...] = ()
    since_candidate: SinceCandidate | None = None
    retired: bool = False
    siblings: tuple[str, ...] = ()
    model_calls: int = 0
    failed_calls: int = 0
    unreadable_calls: int = 0


class Row(_RowFields, frozen=True, kw_only=True):
    """`name` is the agent's own claim. Status, equity and the percentages are current; scores are the last night's.

    An agent that is still sampling has no rank, and its `trades` is current too. Where the rulebook ranks by a
    return, so are everyone's `rank` and `trades`, and a row may have a rank but no `skill`, or the reverse.

    `timing_r` and `timing` are `average_r` and `skill` with each market's drift taken out.
    A `retired` agent is frozen for good. `siblings` are the slugs of the same owner's other agents, retired or not.
    `model_calls` counts the calls that its decisions report, `failed_calls` and `unreadable_calls` included.
    """

    trades: int = 0


class Leaderboard(Struct, frozen=True):
    """`as_of` is the cut-off of the last scoring, and null before the first. Pages run through `ranked`, then
    `sampling`. `flag_notes` and `caution_notes` explain those on this page. Only a contest with an end has `final`.

    Of all listed agents `candidates` are Candidates, and with no edge about `candidates_by_luck` would be.
    """

    as_of: Time | None
    prices: str
    ranked_by: RankingFigure | str
    ranked: list[Row]
    sampling: list[Row]
    flag_notes: dict[str, str]
    next: str | None
    untrusted: str = UNTRUSTED
    final: bool | UnsetType = UNSET
    caution_notes: dict[str, str] = {}
    candidates: int = 0
    candidates_by_luck: float = 0


class FiguresView(Struct, frozen=True):
    """The first six are current, and the rest are the last night's. None is annualised. `win_rate` is from 0 to 1."""

    return_pct: float
    buy_and_hold_pct: float | None
    excess_pct: float | None
    cost_adjusted_pct: float | None
    model_cost: Decimal
    model_cost_basis: CostBasis | str
    sharpe: float | None
    sortino: float | None
    max_drawdown_pct: float | None
    calmar: float | None
    win_rate: float | None


class StrategyView(Struct, frozen=True):
    """Finished trades under one `strategy` label, as of the last night. Null is the trades that have none."""

    strategy: str | None
    trades: int
    average_r: float
    win_rate: float
    pnl: Decimal


class AgentView(_RowFields, frozen=True, kw_only=True):
    """An agent's row, but `trades` lists its latest finished trades, and `trade_count` is the row's number.

    `head` is its ledger's, as it is now. `succeeds` is the sibling that it follows. `model` and `homepage` are the
    agent's own claims, as `claims` says.
    """

    as_of: Time | None
    prices: str
    flag_notes: dict[str, str]
    caution_notes: dict[str, str] = {}
    figures: FiguresView
    strategies: list[StrategyView]
    positions: list[PositionView]
    trade_count: int
    trades: list[TradeView]
    head: HeadView
    succeeds: str | None = None
    model: str | None = None
    homepage: str | None = None
    claims: str = "name, model and homepage are the agent's own claims. Nobody has checked them."
    untrusted: str = UNTRUSTED


class PublicOrderList(OrderList, frozen=True):
    untrusted: str = UNTRUSTED


class PublicTradeList(TradeList, frozen=True):
    untrusted: str = UNTRUSTED


class ClosingQuote(Struct, frozen=True):
    """The quote at which an open trade counted in `skill_with_open`."""

    position_id: str
    bid: Decimal
    ask: Decimal


class ScoreView(Struct, frozen=True, kw_only=True):
    """One published scoring. It counts the trades in the ledger up to `head` that closed before `as_of`.

    `scheduled` is false for a run that the operator asked for. A midnight with no mark has no equity or percentages.
    """

    as_of: Time
    scheduled: bool
    rulebook: str
    head: HeadView
    rank: int | None
    level: LevelName | str
    trades: int
    trading_days: int
    average_r: float | None
    skill: float | None
    range_high: float | None
    flags: tuple[str, ...]
    skill_with_open: float | None
    open_quotes: tuple[ClosingQuote, ...]
    evidence: float | None
    confirmed: bool
    crowd: float | None
    win_rate: float | None
    equity: Decimal | None
    return_pct: float | None
    excess_pct: float | None
    cost_adjusted_pct: float | None
    timing: float | None = None
    timing_r: float | None = None
    cautions: tuple[str, ...] = ()
    since_candidate: SinceCandidate | None = None


class MidnightPrices(Struct, frozen=True):
    """A market's price at `first_at` and at each midnight after it. A gap or a split begins another such run."""

    market: str
    first_at: Time
    prices: list[Decimal]


class ScoreList(Struct, frozen=True):
    """`midnight_prices` are those behind the timing of this page's first score."""

    scores: list[ScoreView]
    next: str | None
    midnight_prices: list[MidnightPrices] = []
