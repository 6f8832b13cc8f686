"""A period of one-minute bars and funding in several markets, recorded or simulated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from app.engine.prices import Bar, Instrument, Settlement
from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.market.series import Series
from app.signals.columns import Columns


class Minute(NamedTuple):
    """The settlements fall at the minute's start, so they come before its bars."""

    start_ms: int
    bars: list[Bar]
    settlements: list[Settlement]


class History:
    """`label` describes the prices to users. The bars run from `start_ms` up to, but not including, `end_ms`."""

    def __init__(self, label: str, series: Iterable[Series]) -> None:
        self.label = label
        self.series = {each.instrument.market: each for each in series}
        self.instruments = tuple(each.instrument for each in self.series.values())
        filled = [each for each in self.series.values() if len(each)]
        self.start_ms = min((int(each.start_ms[0]) for each in filled), default=0)
        self.end_ms = max((int(each.start_ms[-1]) + each.interval_ms for each in filled), default=0)

    def between(self, start_ms: int, end_ms: int) -> "History":
        return History(self.label, (each.between(start_ms, end_ms) for each in self.series.values()))

    def series_between(self, market: str, start_ms: int, end_ms: int) -> Series:
        return self.series[market].between(start_ms, end_ms)

    def minutes(self) -> Iterator[Minute]:
        """Every minute that has a bar or a settlement, in time order. Bars are built a day at a time."""
        for day in days(self.start_ms, self.end_ms):
            bars: defaultdict[int, list[Bar]] = defaultdict(list)
            settlements: defaultdict[int, list[Settlement]] = defaultdict(list)
            for whole in self.series.values():
                series = whole.between(*day)
                for bar in series.bars():
                    bars[bar.start_ms].append(bar)
                for settlement in series.settlements:
                    settlements[settlement.at_ms].append(settlement)
            for start_ms in sorted(bars.keys() | settlements.keys()):
                yield Minute(start_ms, bars[start_ms], settlements[start_ms])

    def bars(self, market: str, interval_ms: int = MINUTE_MS) -> list[Bar]:
        """The market's closed bars. A bar is known only from `start_ms + interval_ms` on."""
        return self._closed(market, interval_ms).bars()

    def columns(self, market: str, interval_ms: int = MINUTE_MS) -> Columns:
        """The same bars as `bars`, as floats."""
        return self._closed(market, interval_ms).columns()

    def gaps(self) -> dict[str, int]:
        """How many minutes are missing, for each market that lacks some."""
        lacking = (
            (key, self.end_ms - self.start_ms - len(each) * each.interval_ms) for key, each in self.series.items()
        )
        return {market: span_ms // MINUTE_MS for market, span_ms in lacking if span_ms > 0}

    def _closed(self, market: str, interval_ms: int) -> Series:
        longer = self.series[market].resampled(interval_ms)
        return longer.between(self.start_ms, floor_ms(self.end_ms, interval_ms))


class Timeline(Protocol):
    """Prices as a function of time, from `start_ms` on. Unlike a source, it also knows the future."""

    label: str
    instruments: tuple[Instrument, ...]
    start_ms: int

    def between(self, start_ms: int, end_ms: int) -> History: ...

    def series_between(self, market: str, start_ms: int, end_ms: int) -> Series:
        """One market of `between`, without the cost of the others."""


def days(start_ms: int, end_ms: int) -> Iterator[tuple[int, int]]:
    """The span, cut at each midnight."""
    while start_ms < end_ms:
        midnight_ms = floor_ms(start_ms, DAY_MS) + DAY_MS
        yield start_ms, min(midnight_ms, end_ms)
        start_ms = midnight_ms
