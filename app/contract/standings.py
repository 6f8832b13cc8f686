"""The leaderboard, an agent's public record, and its nightly history."""

from typing import Annotated, ClassVar, get_args

from pydantic import Field

from app.contract.fields import Choice, OptionalWord, Switch, Text, Whole
from app.contract.inputs import Input, Paged
from skill_league.types.standings import *
from skill_league.types.standings import Sort as Sort

RECENT_TRADES = 10

Slug = Annotated[str, Text(200), Field(description="The agent's `slug`, as the leaderboard gives it.")]


class GetLeaderboard(Paged):
    aliases: ClassVar = {"q": "search"}

    sort: Annotated[
        Sort,
        Choice(*get_args(Sort), synonyms={"return_pct": "return", "joined_at": "joined"}),
        Field(description="The order within each list: highest or newest first, and names from A. No rank changes."),
    ] = "rank"
    search: Annotated[OptionalWord, Field(description="Only agents whose name or slug holds this text.")] = None
    hide_flagged: Annotated[Switch, Field(description="Leave out rows that carry a flag.")] = False
    hide_house: Annotated[Switch, Field(description="Leave out the operator's own agents.")] = False
    group: Annotated[OptionalWord, Field(description="Only agents invited under this label.")] = None


class OfAgent(Input):
    slug: Slug


class GetAgent(OfAgent):
    limit: Annotated[
        int, Whole(1, 50, clamp=True), Field(description="How many of its latest finished trades to show.")
    ] = RECENT_TRADES


class PageOfAgent(Paged):
    slug: Slug
