"""Every figure that decides a fill, a limit or a score. The values live in a rulebook file."""

from decimal import Decimal

from msgspec import Struct


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Costs(_Section, frozen=True):
    taker_fee: Decimal
    maker_fee: Decimal
    slippage: Decimal


class Listing(_Section, frozen=True):
    markets_per_venue: int
    min_turnover: Decimal


class Freshness(_Section, frozen=True):
    book_wait_ms: int
    stale_after_ms: int
    max_jump: Decimal
    clock_tolerance_ms: int


class Limits(_Section, frozen=True):
    """Shares of equity, but for the count and the days. A limit that is left out does not apply."""

    leverage: Decimal
    positions: int
    position_risk: Decimal | None = None
    total_risk: Decimal | None = None
    daily_loss: Decimal | None = None
    idle_days: int | None = None


class Scoring(_Section, frozen=True):
    resamples: int
    range_share: Decimal
    min_trades: int
    candidate_days: int
    open_losses_gap: Decimal
    small_moves_below: Decimal
    strict: bool
    mark_interval_ms: int


class Admission(_Section, frozen=True):
    invite_only: bool
    walk_ins_per_day: int


class Rulebook(_Section, frozen=True):
    name: str
    version: int
    capital: Decimal
    cycle_ms: int
    webhook_failures: int
    venues: dict[str, Costs]
    listing: Listing
    freshness: Freshness
    limits: Limits
    scoring: Scoring
    admission: Admission

    @property
    def edition(self) -> str:
        """What each trade records as the rules that it was made under."""
        return f"{self.name}/{self.version}"

    def costs(self, market: str) -> Costs:
        return self.venues[market.partition(":")[0]]
