"""Reading a venue's depth. A book is kept as it came, and its numbers are read only when an order walks it."""

from collections.abc import Iterable, Iterator

from app.engine.prices import Level
from app.venues.common.parsing import Number, read_positive

RawLevel = tuple[Number, Number]


def read_levels(raw: Iterable[RawLevel], sign: int) -> Iterator[Level]:
    """`raw` is best first for a taker of that sign. The book ends at a level that is unreadable or out of order."""
    last = None
    for raw_price, raw_size in raw:
        price, size = read_positive(raw_price), read_positive(raw_size)
        if price is None or size is None or (last is not None and (price - last) * sign <= 0):
            return
        last = price
        yield price, size


def extended(near: Iterable[Level], deep: Iterable[Level], sign: int) -> Iterator[Level]:
    """The few levels of a newer book, and then those of an older one that lie beyond them."""
    last = None
    for level in near:
        last = level[0]
        yield level
    yield from (level for level in deep if last is None or (level[0] - last) * sign > 0)


def with_new_best(best: RawLevel | None, levels: Iterator[Level], sign: int) -> Iterator[Level]:
    """Best prices come more often than depth. One that has improved on the book since goes in front of it."""
    if (first := next(levels, None)) is None:
        return
    if best is not None and (price := read_positive(best[0])) and (price - first[0]) * sign < 0:
        yield from read_levels([best], sign)
    yield first
    yield from levels
