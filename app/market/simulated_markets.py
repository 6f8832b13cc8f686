"""Simulated prices for any list of markets, such as a contest's."""

import zlib
from collections.abc import Iterable
from decimal import Decimal

from msgspec.structs import replace

from app.engine.money import ONE
from app.engine.prices import Instrument
from app.market.coins import coin_of
from app.market.history import History
from app.market.series import Series
from app.market.simulated import COINS, LABEL, SPOT_VENUES, Coin, Simulation, random_stream
from app.venues.common.trading_hours import TradingHours
from app.venues.registry import spec_of

_DAILY_TURNOVER = 2e8
_CRYPTO_STREAM, _STOCK_STREAM = 1, 2


class SimulatedMarkets:
    """A `Timeline`. The default coins keep their paths on every venue, and other symbols get made-up prices."""

    def __init__(self, seed: int, origin_ms: int, markets: Iterable[tuple[str, str]]) -> None:
        """`markets` are venues and symbols."""
        usual = Simulation(seed, origin_ms)
        self.label, self.start_ms = LABEL, usual.start_ms
        own = {(each.venue, each.symbol): each for each in usual.instruments}
        twins = {coin_of(coin.instruments[0].symbol): coin.instruments[0] for coin in COINS}
        # For each market: its instrument, the simulation that draws it, and its name there.
        self._drawn: dict[str, tuple[Instrument, Simulation, str]] = {}
        names: dict[TradingHours | None, dict[str, list[tuple[str, str]]]] = {None: {}}
        for venue, symbol in sorted(set(markets)):
            hours = spec_of(venue).hours
            if not hours and (twin := own.get((venue, symbol)) or twins.get(coin_of(symbol))):
                instrument = replace(twin, venue=venue, symbol=symbol)
                self._drawn[instrument.market] = instrument, usual, twin.market
            else:
                names.setdefault(hours, {}).setdefault(symbol if hours else coin_of(symbol), []).append((venue, symbol))
        for hours, assets in names.items():
            if coins := [_coin(asset, listings, bool(hours)) for asset, listings in assets.items()]:
                group_seed = seed + ((_STOCK_STREAM if hours else _CRYPTO_STREAM) << 32)
                group = Simulation(group_seed, origin_ms, coins, steps_a_minute=1, keeps_hours=hours or False)
                self._drawn |= {each.market: (each, group, each.market) for each in group.instruments}
        self.instruments = tuple(instrument for instrument, *_ in self._drawn.values())

    def between(self, start_ms: int, end_ms: int) -> History:
        return History(self.label, (self.series_between(market, start_ms, end_ms) for market in self._drawn))

    def series_between(self, market: str, start_ms: int, end_ms: int) -> Series:
        instrument, simulation, name = self._drawn[market]
        series = simulation.series_between(name, start_ms, end_ms)
        settled = () if instrument.venue in SPOT_VENUES else series.settlements
        return replace(
            series, instrument=instrument, settlements=tuple(replace(each, market=market) for each in settled)
        )


def _coin(asset: str, listings: list[tuple[str, str]], is_stock: bool) -> Coin:
    level, wildness = random_stream(zlib.crc32(asset.encode())).uniform(size=2).tolist()
    if is_stock:
        price, volatility, shared, tick = 50 + 450 * level, 0.009 + 0.012 * wildness, 0.4, Decimal("0.01")
    else:
        price, volatility, shared = 10 ** (3 * level - 1), 0.035 + 0.02 * wildness, 0.6
        tick = ONE.scaleb(Decimal(price).adjusted() - 5)
    step = Decimal("0.0001")
    instruments = tuple(Instrument(venue, symbol, tick, step, step, ONE) for venue, symbol in listings)
    return Coin(instruments, price, volatility, _DAILY_TURNOVER / price, shared)
