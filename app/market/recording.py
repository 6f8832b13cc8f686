"""Recordings: folders of one-minute bars and funding rates, as we write them or as vendors give them."""

import gzip
import logging
import math
from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from app.engine.money import plain
from app.engine.prices import Bar, Instrument, Settlement
from app.engine.times import INTERVALS_MS, MINUTE_MS, SECOND_MS, floor_ms, rfc3339
from app.files import whole_file
from app.market.history import History
from app.market.increments import COARSEST_TICK, size_step
from app.market.recording_files import LABEL_FILE, SYMBOL, RecordingError, market_files
from app.market.recording_rows import PRICES, Note, TimedRow, read_bars, read_rates
from app.market.series import Series
from app.signals.columns import Floats
from app.venues.registry import VENUES

__all__ = ["RecordingError", "read_label", "read_recording", "write_label", "write_market"]

log = logging.getLogger(__name__)

_LONGEST_LABEL = 120
_EXCHANGES = tuple(spec.title for spec in VENUES.values() if not spec.hours)
_LOWEST_PRICE, _HIGHEST_PRICE, _HIGHEST_VOLUME = 1e-12, 1e12, 1e24
_LARGEST_RATE = 0.1
_FUNDING_LATE_MS = 5 * SECOND_MS
_PRICE_DIGITS = 12
_EVEN_GAPS = 10
_MIN_NOTIONAL = Decimal(5)


def read_recording(folder: Path, venue: str = "bybit", *, note: Note = log.warning, interval: str = "1m") -> History:
    """The folder's markets, listed under `venue`, whose costs then apply. Raises `RecordingError`.

    `note` is told of each file or row that is skipped, and of a volume that is missing or converted. A folder with no
    one-minute bars may have longer ones, if whole ones make up `interval`.
    """
    usable = [name for name, span_ms in INTERVALS_MS.items() if INTERVALS_MS[interval] % span_ms == 0]
    (found, named), markets = market_files(folder, note, usable), []
    for symbol, files in named.items():
        if not (bars := read_bars(files.bars, symbol, note)):
            raise RecordingError(f"{files.bars[0]} has no bars.")
        rates = _at_opens(_rates(read_rates(files.funding, note)), INTERVALS_MS[found])
        markets.append(_series(bars, venue, symbol, found, note).funded(rates))
    return History(read_label(folder), markets)


def write_market(folder: Path, symbol: str, bars: Iterable[Bar], settlements: Iterable[Settlement] = ()) -> None:
    """Replaces one symbol's files, each in one step. An unfinished bar is left out."""
    if not SYMBOL.fullmatch(symbol):
        raise RecordingError(f"{symbol!r} cannot be part of a file's name. A symbol is letters and digits.")
    bar_lines = [",".join(["time", *PRICES, "volume"])]
    for bar in bars:
        if bar.last_ms - bar.start_ms >= MINUTE_MS:
            raise RecordingError(f"The {symbol} bar at {rfc3339(bar.start_ms)} is longer than a minute.")
        if bar.last_ms - bar.start_ms == MINUTE_MS - 1:
            values = bar.open, bar.high, bar.low, bar.close, bar.volume
            bar_lines.append(",".join([str(bar.start_ms), *map(plain, values)]))
    if len(bar_lines) == 1:
        raise RecordingError(f"There are no finished {symbol} bars to write.")
    rate_lines = ["time,rate", *(f"{each.at_ms},{plain(each.rate)}" for each in settlements)]
    for kind, lines in (("1m", bar_lines), ("funding", rate_lines)):
        _replace(folder / f"{symbol}_{kind}.csv.gz", gzip.compress("\n".join([*lines, ""]).encode(), 6, mtime=0))


def write_label(folder: Path, label: str) -> None:
    """Records what the prices are to be called, such as "recorded Bybit prices"."""
    _replace(folder / LABEL_FILE, f"{label}\n".encode())


def _replace(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as file:
            file.write(content)
    except OSError as error:
        raise RecordingError(f"{path} cannot be written: {error.strerror}.") from None


def read_label(folder: Path) -> str:
    path = folder / LABEL_FILE
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            stated = "".join(filter(str.isprintable, file.readline(_LONGEST_LABEL))).strip()
    except FileNotFoundError:
        stated = ""
    except OSError as error:
        raise RecordingError(f"{path} cannot be read: {error.strerror}.") from None
    name = "".join(filter(str.isprintable, folder.resolve().name))
    exchange = next((f"{each} " for each in _EXCHANGES if name.lower().startswith(each.lower())), "")
    return stated or f"recorded {exchange}prices ({name})"


def _series(rows: list[TimedRow], venue: str, symbol: str, interval: str, note: Note) -> Series:
    interval_ms = INTERVALS_MS[interval]
    for row in rows:
        if cause := _flaw(row, interval):
            raise row.fault(cause)
    starts = np.array([row.at_ms for row in rows], dtype=np.int64)
    _check_spacing(rows, np.diff(starts) // MINUTE_MS, interval, note)
    values = np.array([row.values for row in rows])
    prices = values[:, :4]
    places = _decimal_places(prices)
    ticks = np.rint(prices * 10.0**places).astype(np.int64)
    if not ticks.all():
        row = rows[int(ticks.min(axis=1).argmin())]
        raise row.fault(f"the price is too small beside the market's highest, {prices.max():g}.")
    step = size_step(prices[0, 0])
    instrument = Instrument(venue, symbol, Decimal(10) ** -places, step, step, _MIN_NOTIONAL)
    return Series(instrument, starts, ticks, values[:, 4].copy(), interval_ms=interval_ms)


def _check_spacing(rows: list[TimedRow], gaps: NDArray[np.int64], interval: str, note: Note) -> None:
    """Longer bars must not pass for short ones with gaps. A quiet market has gaps too, but uneven ones."""
    minutes, length = INTERVALS_MS[interval] // MINUTE_MS, "one-minute" if interval == "1m" else interval
    if len(gaps) > 1 and gaps.min() > minutes:
        raise rows[1].fault(f"the bars are {gaps.min()} minutes apart or more. They must be {length} bars.")
    first = 0
    for path, of_file in groupby(map(attrgetter("path"), rows)):
        count = len(list(of_file))
        own = gaps[first : first + count - 1]
        if count > 2 and minutes < own.min() == np.median(own):
            raise rows[first + 1].fault(f"the bars are {own.min()} minutes apart. They must be {length} bars.")
        is_even = (own[1:] == own[:-1]) & (own[1:] > minutes)
        if (at := is_even.tobytes().find(b"\1" * _EVEN_GAPS)) >= 0:
            place = f"{path.name}, {rows[first + at].place}"
            note(f"{place} begins a run of bars {own[at]} minutes apart. They are read as {length} bars with gaps.")
        first += count


def _flaw(row: TimedRow, interval: str) -> str | None:
    open_, high, low, close, volume = row.values
    if row.at_ms % INTERVALS_MS[interval]:
        span = "a minute" if interval == "1m" else f"a {interval} bar, counted from midnight UTC"
        return f"the time {rfc3339(row.at_ms)} is not the start of {span}. A bar's time is its open."
    if not (low <= open_ <= high and low <= close <= high):
        return f"the open {open_} and close {close} must lie between the low {low} and the high {high}."
    if low < _LOWEST_PRICE or high > _HIGHEST_PRICE:
        return (
            f"prices from {low} to {high} are impossible. A price is between {_LOWEST_PRICE:g} and {_HIGHEST_PRICE:g}."
        )
    if not 0 <= volume <= _HIGHEST_VOLUME:
        return f"the volume {volume} is impossible."
    return None


def _decimal_places(prices: Floats) -> int:
    """The fewest decimal places that hold every price. Digits beyond the twelfth are float noise."""
    most = _PRICE_DIGITS - 1 - math.floor(math.log10(prices.max()))
    for places in range(-math.floor(math.log10(prices.min() * float(COARSEST_TICK))), most):
        scaled = prices * 10.0**places
        if np.allclose(scaled, np.rint(scaled), rtol=1e-13, atol=0):
            return places
    return most


def _rates(rows: list[TimedRow]) -> dict[int, Decimal]:
    rates: dict[int, Decimal] = {}
    for row in rows:
        at_ms, (rate,) = row.at_ms, row.values
        if at_ms % MINUTE_MS > _FUNDING_LATE_MS:
            raise row.fault(f"the time {rfc3339(at_ms)} is not the start of a minute.")
        if abs(rate) > _LARGEST_RATE:
            raise row.fault(f"the rate {rate} is impossible. It is a fraction: 0.0001 means 0.01%.")
        exact = Decimal(f"{rate:.12g}")
        if rates.setdefault(floor_ms(at_ms, MINUTE_MS), exact) != exact:
            raise row.fault("an earlier row gives another rate for the same minute. Remove one of them.")
    return rates


def _at_opens(rates: dict[int, Decimal], interval_ms: int) -> dict[int, Decimal]:
    """A settlement within a longer bar is charged at the next open, since the size held before that is not known."""
    moved: dict[int, Decimal] = {}
    for at_ms, rate in rates.items():
        open_ms = floor_ms(at_ms + interval_ms - 1, interval_ms)
        moved[open_ms] = moved.get(open_ms, 0) + rate
    return moved
