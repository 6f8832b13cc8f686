"""The form in which a snapshot keeps a market's bars: JSON rows of start, open, high, low, close and volume."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import groupby

import msgspec

from app.engine.codec import encode
from app.engine.prices import Bar
from app.engine.times import INTERVALS_MS, floor_ms

_PACKED = msgspec.json.Decoder(dict[str, list[tuple[int, Decimal, Decimal, Decimal, Decimal, Decimal]]])


def pack_bars(by_interval: Mapping[str, Sequence[Bar]]) -> bytes:
    return encode(
        {
            interval: [(bar.start_ms, bar.open, bar.high, bar.low, bar.close, bar.volume) for bar in bars]
            for interval, bars in by_interval.items()
        }
    )


def unpack_bars(market: str, packed: bytes) -> dict[str, list[Bar]]:
    return {
        interval: [Bar(market, row[0], row[0] + INTERVALS_MS[interval] - 1, *row[1:]) for row in rows]
        for interval, rows in _PACKED.decode(packed).items()
    }


def merged(bars: Sequence[Bar], interval_ms: int) -> list[Bar]:
    """Resamples bars, given oldest first, to a longer interval. A bar that is only partly covered is left out."""
    longer = []
    for start_ms, group in groupby(bars, lambda bar: floor_ms(bar.start_ms, interval_ms)):
        parts, last_ms = list(group), start_ms + interval_ms - 1
        if bars[0].start_ms <= start_ms and last_ms <= bars[-1].last_ms:
            high, low = max(bar.high for bar in parts), min(bar.low for bar in parts)
            volume = sum((bar.volume for bar in parts), Decimal(0))
            longer.append(Bar(bars[0].market, start_ms, last_ms, parts[0].open, high, low, parts[-1].close, volume))
    return longer
