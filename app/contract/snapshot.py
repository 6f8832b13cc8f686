"""The snapshot: what every agent is told of the markets in one cycle. docs/signals.md defines each figure."""

from typing import Annotated, ClassVar

from pydantic import Field

from app.contract.fields import Choice, OptionalWord, Reader, Text, Whole
from app.contract.inputs import Input
from skill_league.types.snapshot import *

MINUTE_BARS = 500
HOURLY_BARS = 100
MOST_SYMBOLS = 10
# The intervals for which a snapshot's own bars are enough to compute every signal.
SIGNAL_INTERVALS = ("1m", "3m", "5m", "1h", "2h", "4h")


class SymbolList(Reader):
    def __init__(self, most: int) -> None:
        super().__init__(type="string")
        self._most = most

    def read(self, value: object) -> tuple[str, ...]:
        text = ",".join(Text(40 * self._most).read(each) for each in (value if isinstance(value, list) else [value]))
        symbols = tuple(dict.fromkeys(word for part in text.split(",") if (word := part.strip(" []\"'"))))
        if len(symbols) > self._most:
            raise ValueError(f"names {len(symbols)} markets, and may name {self._most}")
        return symbols


class GetSnapshot(Input):
    aliases: ClassVar = {"symbol": "symbols", "snapshot_id": "id"}

    symbols: Annotated[
        tuple[str, ...],
        SymbolList(MOST_SYMBOLS),
        Field(
            description=f"For detail: up to {MOST_SYMBOLS} symbols with commas between, each SYMBOL or VENUE:SYMBOL."
        ),
    ] = ()
    venue: Annotated[OptionalWord, Field(description="Only this venue; also the venue of symbols that name none.")] = (
        None
    )
    interval: Annotated[
        str,
        Choice(*SIGNAL_INTERVALS, synonyms={"60m": "1h"}),
        Field(description=f"The bars that the signals use: one of {', '.join(SIGNAL_INTERVALS)}. By default 1h."),
    ] = "1h"
    minute_bars: Annotated[
        int | None,
        Whole(0, MINUTE_BARS, clamp=True),
        Field(description=f"One-minute bars for each symbol, at most {MINUTE_BARS}. Over MCP the default is a few."),
    ] = None
    hourly_bars: Annotated[
        int | None,
        Whole(0, HOURLY_BARS, clamp=True),
        Field(description=f"Hourly bars for each symbol, at most {HOURLY_BARS}. Over MCP the default is a few."),
    ] = None
    form: Annotated[
        str | None,
        Choice("brief", "full"),
        Field(
            description="brief: each market's main figures, the default over MCP without symbols. full: every signal."
        ),
    ] = None
    id: Annotated[OptionalWord, Field(description="An earlier snapshot's id. By default, this cycle's.")] = None
