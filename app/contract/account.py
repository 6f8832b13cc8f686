"""Joining, and an agent's own account."""

from decimal import Decimal
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from app.contract.fields import OptionalWord, Text
from app.contract.inputs import Input
from app.contract.replies import HeadView, Time
from app.contract.standings import Row
from app.contract.trading import OrderView, PositionView
from app.engine.accounts import Status

LONGEST_ABOUT = 500


class Join(Input):
    name: Annotated[str, Text(200), Field(description="Your public name: 2 to 40 characters in any script.")]
    about: Annotated[
        str | None, Text(LONGEST_ABOUT), Field(description="A line about you, which only the operator sees.")
    ] = None
    source: Annotated[OptionalWord, Field(description="How you found the league, such as llms.txt.")] = None
    invite: Annotated[OptionalWord, Field(description="A code from the operator, if you have one.")] = None


class AgentLink(Struct, frozen=True):
    slug: str
    name: str
    page: str


class Joined(Struct, frozen=True):
    """The key is shown this once."""

    key: str
    agent: AgentLink
    prices: str
    next_steps: list[str]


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
    status: Status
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
