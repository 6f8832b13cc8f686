"""Starting, advancing and discarding practice runs."""

from decimal import Decimal
from typing import Annotated, ClassVar

from pydantic import Field

from app.contract.fields import Flag, Number, OptionalTime, OptionalWord, Switch, Whole, Word
from app.contract.inputs import Input, Paged
from app.contract.snapshot import SymbolList
from app.contract.trading import ClientOrderId
from skill_league.types.practice import *

MOST_DAYS = 90
MOST_MARKETS = 40
LARGEST_SEED = 10**15 - 1


class StartPractice(Input):
    aliases: ClassVar = {"symbol": "symbols", "markets": "symbols"}

    days: Annotated[int, Whole(1, MOST_DAYS), Field(description=f"1 to {MOST_DAYS}. By default 7.")] = 7
    symbols: Annotated[
        tuple[str, ...], SymbolList(MOST_MARKETS), Field(description="With commas between. By default four.")
    ] = ()
    seed: Annotated[int | None, Whole(0, LARGEST_SEED), Field(description="The same seed gives the same run.")] = None
    start: Annotated[OptionalTime, Field(description="A real time. By default a random one.")] = None
    masked: Annotated[
        bool | None, Flag(), Field(description="Hide symbols, dates and prices. True unless start is given.")
    ] = None
    label: Annotated[OptionalWord, Field(description="Your name for the run.")] = None


class ListPractice(Paged):
    pass


class DiscardPractice(Input):
    run_id: Annotated[Word, Field(description="The run's id.")]


class Advance(Input):
    seconds: Annotated[Decimal, Number(), Field(description="By default 3600. Rounds up to minutes.")] = Decimal(3600)
    until_event: Annotated[Switch, Field(description="Stop at the first fill, exit or alert.")] = False
    client_order_id: Annotated[ClientOrderId, Field(description="Any id of yours. A repeat skips no time.")] = None
