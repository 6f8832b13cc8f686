"""The stored form of one market's day of one-minute bars and funding. Nothing is rounded.

Each price is kept as its distance from a neighbour, which is a small number. The numbers' bytes are then sorted by
significance, the empty high ones are dropped, and the rest are compressed.
"""

import zlib
from decimal import Decimal
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from app.engine.prices import Instrument, Settlement
from app.engine.times import MINUTE_MS
from app.market.series import Series
from app.signals.columns import Floats, Integers

_MOST_VOLUME_PLACES = 10
_LARGEST_EXACT_FLOAT = 2**53


class _Day(Struct, array_like=True):
    bars: int
    first_minute: int
    first_open: int
    # None where volumes are not short decimals, and so are kept as the bits of their floats.
    volume_places: int | None
    columns: list[bytes]
    settlements: list[tuple[int, Decimal, Decimal, Literal["mark", "oracle", "open"]]]


_decode = msgspec.msgpack.Decoder(_Day).decode


def pack_day(series: Series) -> bytes:
    open_, high, low, close = series.ticks.T
    minutes = series.start_ms // MINUTE_MS
    places, volume = _whole_volumes(series.volume)
    columns = (
        np.diff(minutes, prepend=minutes[0]),
        open_ - np.append(open_[0], close[:-1]),
        close - open_,
        high - np.maximum(open_, close),
        np.minimum(open_, close) - low,
        volume,
    )
    settlements = [(each.at_ms, each.rate, each.price, each.price_basis) for each in series.settlements]
    packed = [_packed(column) for column in columns]
    return msgspec.msgpack.encode(_Day(len(series), int(minutes[0]), int(open_[0]), places, packed, settlements))


def unpack_day(instrument: Instrument, packed: bytes) -> Series:
    day = _decode(packed)
    minutes, jump, body, upper_wick, lower_wick, volume = (_unpacked(column, day.bars) for column in day.columns)
    close = day.first_open + np.cumsum(jump + body)
    open_ = close - body
    high, low = np.maximum(open_, close) + upper_wick, np.minimum(open_, close) - lower_wick
    return Series(
        instrument,
        (day.first_minute + np.cumsum(minutes)) * MINUTE_MS,
        np.column_stack([open_, high, low, close]),
        volume.view(np.float64) if day.volume_places is None else volume / 10.0**day.volume_places,
        tuple(Settlement(instrument.market, *each) for each in day.settlements),
    )


def _whole_volumes(volume: Floats) -> tuple[int | None, Integers]:
    for places in range(_MOST_VOLUME_PLACES + 1):
        whole = np.rint(volume * 10.0**places)
        if (whole < _LARGEST_EXACT_FLOAT).all() and (whole / 10.0**places == volume).all():
            return places, whole.astype(np.int64)
    return None, np.ascontiguousarray(volume, np.float64).view(np.int64)


def _packed(column: Integers) -> bytes:
    # Zigzag coding moves the sign to the lowest bit, so that a small negative number has empty high bytes too.
    zigzag = ((column << 1) ^ (column >> 63)).astype("<u8")
    width = (int(zigzag.max()).bit_length() + 7) // 8
    # Runs are all that there is to find in such numbers, and looking only for them is much faster.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(zigzag.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()) + packer.flush()


def _unpacked(packed: bytes, count: int) -> Integers:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(-1, count)
    widened = np.zeros((count, 8), np.uint8)
    widened[:, : len(planes)] = planes.T
    zigzag = widened.view("<u8").ravel()
    column: Integers = (zigzag >> 1).astype(np.int64) ^ -(zigzag & 1).astype(np.int64)
    return column
