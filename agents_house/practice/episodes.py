"""Chooses the markets and the episodes of a comparison, from what a league's price history covers."""

import random
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from msgspec import Struct

from app.contract.fields import shown
from app.contract.markets import HistorySpan
from app.engine.prices import market_key, split_market
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, HOUR_MS, floor_ms, from_rfc3339
from app.market.coins import coin_of
from app.settings import SetupError
from app.venues.registry import VENUES

Span = tuple[int, int]

MOST_EPISODES = 1000

_USUAL_MARKETS = 4
_FIRST_COINS = ("BTC", "ETH")
# A market is left out of the usual ones if it would cost more than a tenth of the history.
_LEAST_SHARE = 0.9
# Bars before an episode warm its signals, but are given up before episodes are made to overlap.
_WARM_UPS_MS = (2 * DAY_MS, DAY_MS, 0)


class Episode(Struct, frozen=True):
    start_ms: int
    end_ms: int
    # The run's own seed, which sets its mask and its random twins.
    seed: int


def playable_spans(history: Iterable[HistorySpan], rules: Rulebook, now_ms: int) -> dict[str, list[Span]]:
    """By market, in whole hours. Today is left out, so that a seed keeps its episodes while today's bars come in."""
    spans: dict[str, list[Span]] = {}
    for each in history:
        market, spec = market_key(each.venue, each.symbol), VENUES.get(each.venue)
        if each.venue in rules.venues and not (spec and spec.hours) and not rules.is_context(market):
            start_ms, end_ms = from_rfc3339(each.start), from_rfc3339(each.end)
            is_growing = now_ms - DAY_MS < end_ms <= now_ms + HOUR_MS
            span = start_ms + -start_ms % HOUR_MS, floor_ms(end_ms, DAY_MS if is_growing else HOUR_MS)
            spans.setdefault(market, []).append(span)
    return dict(sorted(spans.items(), key=lambda item: list(rules.venues).index(split_market(item[0])[0])))


def market_named(written: str, markets: Iterable[str]) -> str:
    """The market itself, or else its coin's on the venue named, or else on any."""
    known = list(markets)
    venue, symbol = split_market(written) if ":" in written else ("", written)
    if not (same_coin := [each for each in known if coin_of(split_market(each)[1]) == coin_of(symbol)]):
        raise SetupError(f"The price history has no market {shown(written)}. It has {', '.join(known[:20])}.")
    return min(same_coin, key=lambda each: (each != written, split_market(each)[0] != venue))


def usual_markets(spans: Mapping[str, list[Span]], busiest_first: Sequence[str], length_ms: int) -> list[str]:
    """Up to four of the first venue that has an episode: BTC and ETH, and then the busiest with as long a history."""
    hours = {market: _starts(its_spans, length_ms) for market, its_spans in spans.items()}
    venue = split_market(max(spans, key=lambda market: bool(hours[market])))[0]
    places = {market: place for place, market in enumerate(busiest_first)}
    preferred = sorted(
        (market for market in spans if split_market(market)[0] == venue),
        key=lambda market: (coin_of(split_market(market)[1]) not in _FIRST_COINS, places.get(market, len(places))),
    )
    least = _LEAST_SHARE * max(hours[market] for market in preferred)
    chosen: list[str] = []
    for market in preferred:
        if len(chosen) < _USUAL_MARKETS and _starts(shared_spans(spans, [*chosen, market]), length_ms) >= least:
            chosen.append(market)
    return chosen


def shared_spans(spans: Mapping[str, list[Span]], markets: Iterable[str]) -> list[Span]:
    def both(some: list[Span], others: list[Span]) -> list[Span]:
        return [(max(a, c), min(b, d)) for a, b in some for c, d in others if max(a, c) < min(b, d)]

    return reduce(both, (spans[market] for market in markets))


def choose_episodes(spans: Sequence[Span], count: int, days: int, seed: int) -> list[Episode]:
    """Oldest first. They lie at random without overlapping if there is room, and otherwise evenly spread."""
    length_ms, draw = days * DAY_MS, random.Random(seed)
    warmed = [[(start_ms + warm_up_ms, end_ms) for start_ms, end_ms in spans] for warm_up_ms in _WARM_UPS_MS]
    if roomy := [each for each in warmed if len(_slots(each, length_ms)) >= count]:
        starts_ms = _apart(roomy[0], count, length_ms, draw)
    elif enough := [each for each in warmed if _starts(each, length_ms) >= count]:
        hours = [at_ms for start_ms, end_ms in enough[0] for at_ms in range(start_ms, end_ms - length_ms + 1, HOUR_MS)]
        phase = draw.random()
        starts_ms = [hours[int((number + phase) * len(hours) / count)] for number in range(count)]
    else:
        longest = max((end_ms - start_ms for start_ms, end_ms in spans), default=0) / DAY_MS
        raise SetupError(
            f"The price history is too short for {count} episodes of {days} days: the longest span that all the "
            f"markets share is {max(0, longest):.1f} days. Ask for fewer --days or --episodes, or use a longer history."
        )
    return [Episode(at_ms, at_ms + length_ms, seed * MOST_EPISODES + number) for number, at_ms in enumerate(starts_ms)]


def independent_count(episodes: Sequence[Episode]) -> float:
    """How many episodes' worth of different time they hold between them, which is their number unless they overlap."""
    count, reached_ms = 0.0, 0
    for each in sorted(episodes, key=lambda each: each.start_ms):
        count += (each.end_ms - max(each.start_ms, reached_ms)) / (each.end_ms - each.start_ms)
        reached_ms = each.end_ms
    return count


def _starts(spans: Iterable[Span], length_ms: int) -> int:
    """At how many whole hours an episode could start."""
    return sum(max(0, (end_ms - start_ms - length_ms) // HOUR_MS + 1) for start_ms, end_ms in spans)


def _slots(spans: Iterable[Span], length_ms: int) -> list[Span]:
    """Each span, once for every episode that it has room for."""
    return [span for span in spans for _ in range((span[1] - span[0]) // length_ms)]


def _apart(spans: Sequence[Span], count: int, length_ms: int, draw: random.Random) -> list[int]:
    # Only `random()` is promised to give the same numbers in every version of Python.
    taken = sorted(_slots(spans, length_ms), key=lambda _: draw.random())[:count]
    starts_ms = []
    for span in sorted(set(taken)):
        spare_hours = (span[1] - span[0] - taken.count(span) * length_ms) // HOUR_MS
        delays = sorted(int(draw.random() * (spare_hours + 1)) for _ in range(taken.count(span)))
        starts_ms += [span[0] + number * length_ms + delay * HOUR_MS for number, delay in enumerate(delays)]
    return starts_ms
