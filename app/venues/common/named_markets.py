"""The instruments of a venue whose markets a rulebook names."""

from collections.abc import Iterable
from decimal import Decimal

from app.engine.money import ONE, ZERO
from app.engine.prices import Instrument
from app.venues.common.wire import Number, read_positive
from app.venues.source import Offering

_FINEST = Decimal("1e-8")
_SIGNIFICANT_FIGURES = 8


class NamedMarkets:
    """Each starts on a fine grid and takes the venue's own once that is known. None is ever dropped."""

    def __init__(self, venue: str, symbols: Iterable[str]) -> None:
        self._venue = venue
        self._instruments = {
            symbol: Instrument(venue, symbol, _FINEST, _FINEST, _FINEST, ONE, _SIGNIFICANT_FIGURES)
            for symbol in symbols
        }

    @property
    def symbols(self) -> list[str]:
        return list(self._instruments)

    def learn(self, symbol: str, raw_tick: Number, raw_step: Number, min_qty: Number, min_notional: Number) -> None:
        tick, step = read_positive(raw_tick), read_positive(raw_step)
        if symbol in self._instruments and tick and step:
            figures = tick, step, read_positive(min_qty) or step, read_positive(min_notional) or ONE
            tick, step, least_qty, least_value = (Decimal(f"{figure.normalize():f}") for figure in figures)
            self._instruments[symbol] = Instrument(self._venue, symbol, tick, step, least_qty, least_value)

    def offerings(self) -> list[Offering]:
        return [Offering(instrument, ZERO) for instrument in self._instruments.values()]
