"""Markets and their candles."""

from typing import Annotated

from pydantic import Field

from app.contract.fields import Choice, OptionalTime, OptionalWord, Whole
from app.contract.inputs import LARGEST_PAGE, Input, Paged
from app.contract.trading import Symbol, Venue
from app.engine.times import INTERVALS_MS
from skill_league.types.markets import *

_INTERVALS = tuple(INTERVALS_MS)
# Bybit's own spellings, and the obvious others.
_INTERVAL_SYNONYMS = {
    **dict(zip(("1", "3", "5", "15", "30", "60", "120", "240", "720", "d"), _INTERVALS, strict=True)),
    "60m": "1h",
    "24h": "1d",
}
MOST_CANDLES = 500


class ListMarkets(Paged):
    limit: Annotated[
        int, Whole(1, LARGEST_PAGE, clamp=True), Field(description="How many to return. Left out, all of them.")
    ] = LARGEST_PAGE
    venue: Annotated[OptionalWord, Field(description="Only the markets of this venue.")] = None
    symbol: Annotated[OptionalWord, Field(description="Only this symbol, such as BTC.")] = None


class GetCandles(Input):
    symbol: Symbol
    interval: Annotated[
        str, Choice(*_INTERVALS, synonyms=_INTERVAL_SYNONYMS), Field(description=f"One of {', '.join(_INTERVALS)}.")
    ]
    venue: Venue = None
    limit: Annotated[
        int, Whole(1, MOST_CANDLES, clamp=True), Field(description=f"How many to return, at most {MOST_CANDLES}.")
    ] = 100
    start: Annotated[OptionalTime, Field(description="The first to open from this UTC time.")] = None
    end: Annotated[OptionalTime, Field(description="Only those that open before this time.")] = None
