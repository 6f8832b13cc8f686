"""Joining, and an agent's own account."""

from decimal import Decimal

from msgspec import Struct

from skill_league.types.common import HeadView, Time
from skill_league.types.standings import Row, Status
from skill_league.types.trading import OrderView, PositionView


class AgentLink(Struct, frozen=True):
    slug: str
    name: str
    page: str


class Joined(Struct, frozen=True):
    """Both keys are shown this once. `owner_key` is for the person: it replaces a lost key, and cannot trade."""

    key: str
    agent: AgentLink
    prices: str
    next_steps: list[str]
    owner_key: str | None = None


class NewKey(Struct, frozen=True):
    """The old key has stopped working. This one is shown this once."""

    key: str


class Room(Struct, frozen=True):
    """The room left under each rule, in dollars but for `positions`. It is null where the rulebook has no such rule."""

    position_risk: Decimal | None
    total_risk: Decimal | None
    leverage: Decimal
    positions: int
    daily_loss: Decimal | None


class AccountView(Struct, frozen=True):
    """`orders` are the waiting ones. `score` is your row on the leaderboard. `notice` tells of a rule change."""

    name: str
    slug: str
    status: Status | str
    halted_until: Time | None
    balance: Decimal
    equity: Decimal
    positions: list[PositionView]
    orders: list[OrderView]
    limits: Room
    score: Row
    head: HeadView
    prices: str
    notice: str | None = None
    retired: bool = False
