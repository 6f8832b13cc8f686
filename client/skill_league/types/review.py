"""The review of an agent's finished trades: what they cost, where they won and lost, and what stands out."""

from decimal import Decimal

from msgspec import Struct

from skill_league.types.common import UNTRUSTED


class CostsView(Struct, frozen=True):
    """Each `_r` is an average for a trade, and null with no trades: `gross_r` less the other three is average R.

    The others are totals in dollars. A cost is what was paid, so funding that was earned is negative.
    """

    gross_r: float | None
    fees_r: float | None
    slippage_r: float | None
    funding_r: float | None
    gross: Decimal
    fees: Decimal
    slippage: Decimal
    funding: Decimal


class GroupView(Struct, frozen=True):
    """`low` to `high` is a 90% range for its average R, and null for one trade. A null `name` is no strategy label."""

    name: str | None
    trades: int
    average_r: float
    low: float | None
    high: float | None


class Splits(Struct, frozen=True):
    """Each list covers every trade once. The busiest group comes first, but `hold` runs from short to long."""

    market: list[GroupView]
    side: list[GroupView]
    strategy: list[GroupView]
    exit_reason: list[GroupView]
    hold: list[GroupView]


class ExcursionsView(Struct, frozen=True):
    """Averages, over the `trades` that have minute bars, of how far they went for and against the agent.

    Of the `stopped` trades that had a target and a day of bars after the stop, `then_reached_target` reached it then.
    """

    trades: int
    mfe_r: float | None
    mae_r: float | None
    winners_mae_r: float | None
    losers_mfe_r: float | None
    stopped: int
    then_reached_target: int


class ConfidenceBand(Struct, frozen=True):
    """Trades whose decision stated a confidence from `low` to `high`. `confidence` is their mean."""

    low: float
    high: float
    trades: int
    confidence: float
    win_rate: float
    average_r: float


class Review(Struct, frozen=True):
    """Of every trade finished so far. `findings` are up to five sentences, the weightiest first."""

    trades: int
    average_r: float | None
    pnl: Decimal
    findings: list[str]
    costs: CostsView
    by: Splits
    excursions: ExcursionsView
    confidence: list[ConfidenceBand]


class PublicReview(Review, frozen=True):
    untrusted: str = UNTRUSTED
