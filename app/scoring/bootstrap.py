"""The confidence range of average R, from a reproducible bootstrap of whole trading days."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, Self

import numpy as np
from cryptography.hazmat.primitives.hashes import SHAKE256, XOFHash
from msgspec import Struct
from numpy.typing import NDArray

from app.engine.rulebook import Scoring
from app.engine.times import DAY_MS
from app.scoring.trades import MILLION, Trade

# Floats add and multiply whole numbers below 2**53 without error, in whatever order BLAS takes them.
_EXACT_BITS = 53
_CELLS_AT_ONCE = 1 << 19
_AGENTS_AT_ONCE = 128


class Days(Struct, frozen=True):
    """Each trading day's sum of R and number of trades, oldest first."""

    # Python integers where floats would not be exact.
    r_millionths: NDArray[np.int64] | NDArray[np.object_]
    trades: NDArray[np.int64]

    @classmethod
    def of(cls, trades: Iterable[Trade], r_millionths: Iterable[int] | None = None) -> Self:
        """`r_millionths` has a value for each trade, to count in place of its R."""
        sums: defaultdict[int, int] = defaultdict(int)
        counts: defaultdict[int, int] = defaultdict(int)
        others = None if r_millionths is None else iter(r_millionths)
        for trade in trades:
            day = trade.closed_ms // DAY_MS
            sums[day] += trade.r_millionths if others is None else next(others)
            counts[day] += 1
        days = sorted(sums)
        is_huge = max(map(abs, sums.values()), default=0) * len(days) >= 1 << _EXACT_BITS
        return cls(
            np.array([sums[day] for day in days], dtype=object if is_huge else np.int64),
            np.array([counts[day] for day in days], dtype=np.int64),
        )

    def __len__(self) -> int:
        return len(self.trades)

    @property
    def trade_count(self) -> int:
        return int(self.trades.sum())


class Range(Struct, frozen=True):
    low: Fraction
    high: Fraction


def ranges(agents: Sequence[Days], rules: Scoring) -> list[Range | None]:
    """Each agent's range, or None with too few trades. Agents with equally many days share one count matrix."""
    by_length: defaultdict[int, list[int]] = defaultdict(list)
    for index, days in enumerate(agents):
        if days.trade_count >= max(rules.min_trades, 1):
            by_length[len(days)].append(index)

    tail = max(int(rules.resamples * (1 - rules.range_share) / 2), 1)
    found: list[Range | None] = [None] * len(agents)
    for length, indexes in by_length.items():
        counts = count_matrix(length, rules.resamples)
        for start in range(0, len(indexes), _AGENTS_AT_ONCE):
            group = indexes[start : start + _AGENTS_AT_ONCE]
            rows = [agents[i].r_millionths for i in group] + [agents[i].trades for i in group]
            totals = _resampled_totals(rows, counts)
            for index, sums, trades in zip(group, totals[: len(group)], totals[len(group) :], strict=True):
                found[index] = _middle(sums, trades, tail)
    return found


@lru_cache(maxsize=2)
def count_matrix(days: int, resamples: int) -> NDArray[np.uint8]:
    """How often each resample (a row) draws each day (a column)."""
    # Unlike hashlib's, this SHAKE gives its output a piece at a time. All of it is four times the matrix's size.
    stream = XOFHash(SHAKE256(digest_size=4 * resamples * days))
    stream.update(f"boot-v1:{days}".encode("ascii"))
    # A byte is enough: the chance that a resample draws one day 256 times is under one in 256 factorial.
    counts = np.empty((resamples, days), dtype=np.uint8)
    for block in _blocks(counts):
        numbers = np.frombuffer(stream.squeeze(4 * counts[block].size), dtype="<u4").reshape(-1, days)
        picks = (numbers.astype(np.int64) * days) >> 32
        picks += np.arange(len(picks))[:, None] * days
        counts[block] = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
    counts.flags.writeable = False
    return counts


def _blocks(counts: NDArray[np.uint8]) -> list[slice]:
    """Rows a few at a time, so that the matrix is never held in eight-byte cells."""
    resamples, days = counts.shape
    step = max(_CELLS_AT_ONCE // days, 1)
    return [slice(start, start + step) for start in range(0, resamples, step)]


def _resampled_totals(rows: Sequence[NDArray[Any]], counts: NDArray[np.uint8]) -> list[NDArray[Any]]:
    ordinary = iter(_float_totals([row for row in rows if row.dtype != object], counts))
    return [_huge_totals(row, counts) if row.dtype == object else next(ordinary) for row in rows]


def _float_totals(rows: Sequence[NDArray[Any]], counts: NDArray[np.uint8]) -> NDArray[np.float64]:
    values = np.array(rows, dtype=np.float64)
    totals = np.empty((len(rows), len(counts)))
    for block in _blocks(counts):
        totals[:, block] = values @ counts[block].astype(np.float64).T
    return totals


def _huge_totals(row: NDArray[np.object_], counts: NDArray[np.uint8]) -> NDArray[np.object_]:
    """Long multiplication, in digits that are small enough for floats."""
    digit_bits = _EXACT_BITS - len(row).bit_length()
    sizes, signs = np.abs(row), np.sign(row)
    shifts = range(0, max(sizes).bit_length(), digit_bits)
    digits = [signs * ((sizes >> shift) % (1 << digit_bits)) for shift in shifts]
    totals = np.zeros(len(counts), dtype=object)
    for shift, part in zip(shifts, _float_totals(digits, counts), strict=True):
        totals += part.astype(np.int64).astype(object) << shift
    return totals


def _middle(sums: NDArray[Any], trades: NDArray[np.float64], tail: int) -> Range:
    # One correctly rounded division of exact numbers keeps the order of the true averages.
    divisors = trades.astype(np.int64).astype(object) if sums.dtype == object else trades
    averages = np.asarray(sums / (divisors * MILLION), dtype=np.float64)
    ordered = np.sort(averages)

    def exactly(average: float) -> Fraction:
        resample = np.argmax(averages == average)
        return Fraction(int(sums[resample]), int(trades[resample]) * MILLION)

    return Range(exactly(ordered[tail - 1]), exactly(ordered[-tail]))
