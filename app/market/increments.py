"""A market's tick and size step, where only its prices are known."""

import math
from decimal import Decimal
from fractions import Fraction

from msgspec.structs import replace

from app.engine.money import ONE
from app.engine.prices import Instrument
from app.market.series import Series
from app.signals.columns import Integers

# A spread is one tick, so the tick is at most this share of the lowest price, however round the prices are.
COARSEST_TICK = Decimal("1e-4")

_DEAREST_STEP = 10
# Recordings hold a few prices that are off the venue's tick.
_MOST_STRAYS = 0.01


def size_step(first_price: float) -> Decimal:
    return Decimal(10) ** math.floor(math.log10(_DEAREST_STEP / first_price))


def usual_tick(prices: Integers, unit: Decimal) -> Decimal:
    """The largest power of ten that holds all but a few of the prices, which are counted in `unit`."""
    tick = ONE.scaleb((int(prices.min()) * unit * COARSEST_TICK).adjusted())
    while _stray_share(prices, unit, tick) > _MOST_STRAYS:
        tick /= 10
    return tick


def traded_instrument(series: Series) -> Instrument:
    """Its instrument, but with the usual tick where only stray prices, perhaps much later ones, need a finer one."""
    instrument = series.instrument
    if not len(series) or instrument.significant_figures is not None:
        return instrument
    tick = usual_tick(series.ticks, instrument.tick)
    has_strays = tick > instrument.tick and _stray_share(series.ticks, instrument.tick, tick) > 0
    return replace(instrument, tick=tick) if has_strays else instrument


def cut_at(series: Series, end_ms: int) -> Series:
    """Its bars before `end_ms`. They trade in the same tick as the whole, even if all the stray prices come later."""
    part, instrument = series.between(0, end_ms), traded_instrument(series)
    per_tick = int(instrument.tick / series.instrument.tick)
    if (part.ticks % per_tick).any():
        return part
    return replace(part, instrument=instrument, ticks=part.ticks // per_tick)


def _stray_share(prices: Integers, unit: Decimal, tick: Decimal) -> float:
    return float((prices % (Fraction(tick) / Fraction(unit)).numerator != 0).mean())
