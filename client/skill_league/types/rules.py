"""Every figure that decides a fill, a limit or a score. The values live in a rulebook file."""

from datetime import datetime
from decimal import Decimal
from typing import Literal, Protocol, Self

from msgspec import Struct
from msgspec.structs import replace

from skill_league.times import DAY_MS, floor_ms, to_datetime, to_ms

RankingFigure = Literal["skill", "cost_adjusted_excess", "return"]


class Costs(Struct, frozen=True):
    taker_fee: Decimal
    maker_fee: Decimal
    slippage: Decimal


class Venue(Costs, frozen=True):
    """With `symbols`, those markets are listed instead of the busiest. `context` markets are shown but not traded."""

    symbols: tuple[str, ...] | None = None
    context: tuple[str, ...] = ()
    stale_after_ms: int | None = None


class Fills(Struct, frozen=True):
    """A command fills on the next `book`, or at the mid that was fixed at the start of its `cycle`."""

    price: Literal["book", "cycle"] | str = "book"
    funding: bool = True


class Depth(Struct, frozen=True):
    """With `walk`, a taker pays at least the average price of the venue's book, if that is at most `max_age_ms` old."""

    walk: bool = False
    max_age_ms: int = 10_000


class Listing(Struct, frozen=True):
    markets_per_venue: int
    min_turnover: Decimal


class Freshness(Struct, frozen=True):
    book_wait_ms: int
    stale_after_ms: int
    max_jump: Decimal
    clock_tolerance_ms: int


class Limits(Struct, frozen=True):
    """Shares of equity, but for the count and the days. A limit that is left out does not apply."""

    leverage: Decimal
    positions: int
    position_risk: Decimal | None = None
    total_risk: Decimal | None = None
    daily_loss: Decimal | None = None
    idle_days: int | None = None


class Scoring(Struct, frozen=True):
    resamples: int
    range_share: Decimal
    min_trades: int
    candidate_days: int
    open_losses_gap: Decimal
    small_moves_below: Decimal
    strict: bool
    mark_interval_ms: int


class Cautions(Struct, frozen=True):
    """`rode_the_market` needs `timing_r` at or under `timing_share` of average R. With `strict`, a caution bars
    Candidate."""

    timing_share: Decimal = Decimal("0.5")
    idle_days: int = 14
    strict: bool = False


class Ranking(Struct, frozen=True):
    """The figure that orders the board, and how many days an agent must have taken part to have a rank."""

    figure: RankingFigure | str = "skill"
    min_days: int = 0


class Dates(Struct, frozen=True):
    """Entries are taken from `start`, and at `end` everything closes. With neither, the league always runs."""

    start: datetime | None = None
    end: datetime | None = None
    days: int | None = None

    @property
    def start_ms(self) -> int | None:
        return None if self.start is None else to_ms(self.start)

    @property
    def end_ms(self) -> int | None:
        return None if self.end is None else to_ms(self.end)

    def is_over(self, now_ms: int) -> bool:
        return self.end is not None and now_ms >= to_ms(self.end)


class Admission(Struct, frozen=True):
    invite_only: bool
    walk_ins_per_day: int


class Edition(Struct, frozen=True, kw_only=True):
    """One version of a rulebook, as its file gives it."""

    name: str
    version: int
    title: str = ""
    description: str = ""
    capital: Decimal
    cycle_ms: int
    webhook_failures: int
    venues: dict[str, Venue]
    listing: Listing
    freshness: Freshness
    limits: Limits
    scoring: Scoring
    admission: Admission
    fills: Fills = Fills()
    depth: Depth = Depth()
    cautions: Cautions = Cautions()
    ranking: Ranking = Ranking()
    dates: Dates = Dates()

    @property
    def edition(self) -> str:
        """What each trade records as the rules that it was made under."""
        return f"{self.name}/{self.version}"

    @property
    def is_contest(self) -> bool:
        """A league that is closed, or that ends, keeps every snapshot and offers all its data as one archive."""
        return self.admission.invite_only or self.dates != Dates()

    def differences_from(self, other: "Edition") -> list[str]:
        """The keys and sections whose rules differ."""
        keys = (key for key in Edition.__struct_fields__ if key not in ("version", "title", "description"))
        return [key for key in keys if getattr(self, key) != getattr(other, key)]

    def costs(self, market: str) -> Costs:
        return self.venues[market.partition(":")[0]]

    def stale_after_ms(self, venue: str) -> int:
        return self.venues[venue].stale_after_ms or self.freshness.stale_after_ms

    def is_context(self, market: str) -> bool:
        """Whether the market is only shown, and cannot be traded."""
        name, _, symbol = market.partition(":")
        return symbol in self.venues[name].context and symbol not in (self.venues[name].symbols or ())

    def begun_at(self, first_start_ms: int) -> Self:
        """With its dates filled in: a length in days counts from `start`, or else from the league's first cycle."""
        dates = self.dates
        if dates.days is None:
            return self
        start = dates.start or to_datetime(floor_ms(first_start_ms, self.cycle_ms))
        return replace(self, dates=Dates(start, to_datetime(to_ms(start) + dates.days * DAY_MS), dates.days))


class PastEdition(Edition, frozen=True, kw_only=True):
    """`last_agent` is the number of the last agent that joined under it. `replaced_at` is null if a server that
    recorded no such time replaced it: that server also moved its open trades to the next edition's costs."""

    replaced_at: datetime | None
    last_agent: int | None

    @property
    def replaced_ms(self) -> int | None:
        return None if self.replaced_at is None else to_ms(self.replaced_at)


class _Position(Protocol):
    @property
    def market(self) -> str: ...
    @property
    def rulebook(self) -> str: ...


class Rulebook(Edition, frozen=True, kw_only=True):
    """The edition in force, and those that the league ran before it, oldest first."""

    earlier_editions: tuple[PastEdition, ...] = ()

    def opened_under(self, position: _Position) -> Edition:
        """A trade keeps the costs that its risk was reckoned with, and that edition's rule on depth."""
        for old in self.earlier_editions:
            if old.edition == position.rulebook:
                return old
        return self

    def trade_costs(self, position: _Position) -> Costs:
        return self.opened_under(position).costs(position.market)

    def joined_under(self, agent: int) -> Edition:
        """The edition that gave this agent its capital."""
        return next((old for old in self.earlier_editions if agent <= (old.last_agent or 0)), self)


class RulesInForce(Rulebook, frozen=True, kw_only=True):
    """Shares are fractions: 0.06 is 6%. `prices` says whether they are live, simulated or recorded."""

    prices: str
