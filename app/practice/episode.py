"""What a run plays: a span of real time in some markets, and how it is shown."""

import math
from decimal import Decimal
from hashlib import blake2b

from msgspec import Struct

from app.engine.prices import market_key, split_market
from app.engine.times import DAY_MS, from_rfc3339
from app.market.coins import coin_of

MASKED_TICK = Decimal("0.0001")
MASKED_STEP = Decimal("0.001")

_WEEK_MS = 7 * DAY_MS
# Masked runs fall in the years after this, before any of these markets existed.
_MASKED_ERA_MS = from_rfc3339("2003-01-06T00:00:00Z")
_MASKED_WEEKS = 200
_LOWEST_LEVEL, _HIGHEST_LEVEL = 20, 1000
_MINUTE_VOLUME = 1000


class EpisodeMarket(Struct, frozen=True):
    """Its times are real ones. Nothing here depends on a price from after the start."""

    market: str
    shown_as: str
    # Its first bar, and the start of the day of bars from which its tick is read.
    first_ms: int
    tick_from_ms: int
    step: Decimal
    min_notional: Decimal
    price_factor: Decimal = Decimal(1)
    volume_factor: Decimal = Decimal(1)


class Episode(Struct, frozen=True):
    """The run's own times are the real ones plus `shift_ms`. `label` says what the prices really are."""

    seed: int
    real_start_ms: int
    length_ms: int
    label: str
    markets: tuple[EpisodeMarket, ...]
    is_masked: bool = False
    shift_ms: int = 0

    @property
    def start_ms(self) -> int:
        return self.real_start_ms + self.shift_ms

    @property
    def end_ms(self) -> int:
        return self.start_ms + self.length_ms


class Level(Struct, frozen=True):
    """A market's price at the start, and its mean volume in a minute before then, or zero."""

    price: float
    volume: float


def drawn(seed: int, *subject: object) -> float:
    """A number from 0 to 1 that depends on nothing else, in any release and on any machine."""
    return int.from_bytes(blake2b(repr((seed, *subject)).encode(), digest_size=6).digest()) / 2**48


def masked(episode: Episode, levels: dict[str, Level]) -> Episode:
    """A coin has one name and one scale on every venue. Weekdays and times of day stay as they were."""
    seed, start_ms = episode.seed, episode.real_start_ms
    firsts = {_coin(each): levels[each.market] for each in reversed(episode.markets)}
    coins = sorted(firsts, key=lambda coin: drawn(seed, "name", start_ms, coin))
    markets = []
    for each in sorted(episode.markets, key=lambda each: coins.index(_coin(each))):
        coin = _coin(each)
        wanted = _LOWEST_LEVEL * (_HIGHEST_LEVEL / _LOWEST_LEVEL) ** drawn(seed, "price", start_ms, coin)
        factor = wanted / firsts[coin].price
        # A factor near 1 would hide nothing.
        factor *= 4 if 0.5 < factor < 2 else 1
        volume = (
            _MINUTE_VOLUME * math.exp(drawn(seed, "volume", start_ms, coin)) / (levels[each.market].volume or factor)
        )
        name = market_key(split_market(each.market)[0], f"ASSET{coins.index(coin) + 1}")
        factors = Decimal(f"{factor:.4g}"), Decimal(f"{volume:.2g}")
        markets.append(
            EpisodeMarket(each.market, name, each.first_ms, each.tick_from_ms, MASKED_STEP, each.min_notional, *factors)
        )
    weeks = (_MASKED_ERA_MS - start_ms) // _WEEK_MS + 1 + int(drawn(seed, "week", start_ms) * _MASKED_WEEKS)
    return Episode(seed, start_ms, episode.length_ms, episode.label, tuple(markets), True, weeks * _WEEK_MS)


def _coin(market: EpisodeMarket) -> str:
    return coin_of(split_market(market.market)[1])
