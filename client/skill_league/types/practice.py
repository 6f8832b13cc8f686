"""Practice runs: past prices, on a clock that the agent advances."""

from decimal import Decimal

from msgspec import Struct

from skill_league.types.account import AccountView
from skill_league.types.common import Time
from skill_league.types.events import Event, EventView
from skill_league.types.review import Review
from skill_league.types.standings import Row

NEVER_RANKED = (
    "This is practice, and is never ranked: past prices can be recognised or remembered, even when they are masked."
)


class RunView(Struct, frozen=True, kw_only=True):
    """`url` is a league with one account in it, and whoever has it can read the run. Times are the run's own."""

    id: str
    url: str
    label: str | None
    now: Time
    ends_at: Time
    done: bool
    markets: list[str]
    masked: bool
    prices: str


class NewRun(RunView, frozen=True, kw_only=True):
    """The key is shown this once. It is empty at /mcp/account, where the run's id is enough."""

    key: str


class Started(Struct, frozen=True):
    run: NewRun
    next_steps: list[str]


class RunReply(Struct, frozen=True):
    run: RunView


class _Advanced(Struct, frozen=True, kw_only=True):
    now: Time
    done: bool
    account: AccountView
    next: str | None = None
    replayed: bool = False


class Advanced(_Advanced, frozen=True, kw_only=True):
    """`events` are those of the time that has passed. With too many, `next` is a cursor of GET /api/events."""

    events: list[EventView]


class AdvancePage(_Advanced, frozen=True, kw_only=True):
    """An `Advanced` as a client reads it."""

    events: list[Event]


class Baselines(Struct, frozen=True):
    """Buy and hold is equal parts of the run's markets, without costs.

    A twin makes the run's trades again, each entered at a random time with the same market, side, stop and holding
    time. `twins_worse` is the share of them, from 0 to 1, with a lower average R. With no trade, there are none.
    """

    buy_and_hold_pct: float | None
    twins: int
    twins_worse: float | None
    twins_average_r: float | None


class RevealedMarket(Struct, frozen=True):
    """The run showed `market` as `shown_as`, with its prices and volumes multiplied by these factors."""

    shown_as: str
    market: str
    price_factor: Decimal
    volume_factor: Decimal


class Revealed(Struct, frozen=True):
    """What the run really was. Its own times are the real ones plus `shift_days`."""

    start: Time
    end: Time
    seed: int
    shift_days: int
    prices: str
    markets: list[RevealedMarket]


class RunResult(Struct, frozen=True, kw_only=True):
    row: Row
    review: Review
    baselines: Baselines
    revealed: Revealed
    ranked: bool = False
    notice: str = NEVER_RANKED


class ListedRun(RunView, frozen=True, kw_only=True):
    result: RunResult | None


class RunList(Struct, frozen=True):
    runs: list[ListedRun]
    next: str | None


class Discarded(Struct, frozen=True):
    id: str
