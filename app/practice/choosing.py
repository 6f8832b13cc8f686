"""Chooses a run's episode from the league's price history."""

import secrets
from collections import Counter
from collections.abc import Sequence

from sqlmodel import Session

from app.contract.fields import shown
from app.contract.practice import StartPractice
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS, floor_ms, rfc3339
from app.market.coins import coin_of
from app.market.increments import size_step
from app.market.series import Series
from app.market.simulated import LABEL as SIMULATED
from app.practice.episode import Episode, EpisodeMarket, Level, drawn, masked
from app.store.queries.price_history import Coverage, history_coverage, load_history
from app.venues.registry import spec_of

USUAL_MARKETS = 4
# Enough hourly bars for every signal to have a value.
_WARM_UP_MS = 2 * DAY_MS
_FIRST_COINS = ("BTC", "ETH")
_NAMED_IN_A_HINT = 20


def choose_episode(session: Session, rules: Rulebook, given: StartPractice, now_ms: int) -> Episode:
    """The same seed and history give the same one. Raises `Refusal` if the history has none."""
    stored = [each for each in history_coverage(session) if _can_be_played(each, rules)]
    if not stored:
        hint = "It fills as the league runs. Its operator can also import a recording."
        raise Refusal(Code.TOO_LITTLE_HISTORY, "This league has no price history to practise on yet.", hint=hint)
    stored.sort(key=lambda each: list(rules.venues).index(each.instrument.venue))
    seed = secrets.randbelow(10**9) if given.seed is None else given.seed
    length_ms = given.days * DAY_MS
    named = list(dict.fromkeys(_named_market(stored, written) for written in given.symbols))
    by_venue = ([each for each in stored if each.instrument.venue == venue] for venue in rules.venues)
    groups = [[each for each in stored if each.market in named]] if named else [*filter(None, by_venue)]
    # A demo may have both. Simulated prices hold no edge, so they come last.
    real = ([each for each in group if SIMULATED not in each.label] for group in groups)
    for group in (*real, *groups):
        if given.start is None:
            start_ms = _drawn_start(group, len(named), length_ms, seed, now_ms)
        else:
            start_ms = floor_ms(given.start, MINUTE_MS)
        covering = [] if start_ms is None else _covering(group, start_ms, length_ms)
        if start_ms is not None and len(covering) >= max(1, len(named)):
            break
    else:
        raise _too_little(groups[0], given)

    days = {each.market: _day_before(session, each, start_ms) for each in covering}
    if named:
        covering.sort(key=lambda each: named.index(each.market))
    else:
        covering = sorted(covering, key=lambda each: _preference(days[each.market], start_ms))[:USUAL_MARKETS]
    markets = tuple(_market(session, stored, each, start_ms) for each in covering)
    episode = Episode(seed, start_ms, length_ms, " and ".join(dict.fromkeys(each.label for each in covering)), markets)
    if given.masked is False or (given.masked is None and given.start is not None):
        return episode
    return masked(episode, {market: _level(day, start_ms) for market, day in days.items()})


def _can_be_played(coverage: Coverage, rules: Rulebook) -> bool:
    """The history holds no splits, so markets with trading hours are left out."""
    venue = coverage.instrument.venue
    return venue in rules.venues and not spec_of(venue).hours and not rules.is_context(coverage.market)


def _named_market(stored: Sequence[Coverage], written: str) -> str:
    venue, _, symbol = (part.strip() for part in written.partition(":"))
    candidates = [each.instrument for each in stored if each.instrument.venue == venue.lower()]
    if not symbol or not candidates:
        symbol, candidates = written, [each.instrument for each in stored]
    same_coin = [each for each in candidates if coin_of(each.symbol) == coin_of(symbol)]
    if not same_coin:
        known = list(dict.fromkeys(each.market for each in stored))
        hint = f"It has {', '.join(known[:_NAMED_IN_A_HINT])}{' and more' if known[_NAMED_IN_A_HINT:] else ''}."
        message = f"The league's price history has no market {shown(written)} to practise on."
        raise Refusal(Code.UNKNOWN_MARKET, message, field="symbols", hint=hint)
    first_venue = [each for each in same_coin if each.venue == same_coin[0].venue]
    return next((each for each in first_venue if each.symbol == symbol), first_venue[0]).market


def _covering(group: Sequence[Coverage], start_ms: int, length_ms: int) -> list[Coverage]:
    return [each for each in group if each.first_ms <= start_ms <= each.end_ms - length_ms]


def _drawn_start(group: Sequence[Coverage], named: int, length_ms: int, seed: int, now_ms: int) -> int | None:
    """Each possible hour draws a number, and the highest wins. So a seed keeps its episode as the history grows."""
    midnight_ms = floor_ms(now_ms, DAY_MS)
    # If it can be had, a start with bars before it and an end before today, whose bars are still coming.
    for warm_up_ms, until_ms in ((_WARM_UP_MS, midnight_ms), (0, midnight_ms), (0, NEVER_MS)):
        counts: Counter[int] = Counter()
        for each in group:
            first_ms = each.first_ms + warm_up_ms
            counts.update(range(first_ms + -first_ms % HOUR_MS, min(each.end_ms, until_ms) - length_ms + 1, HOUR_MS))
        needed = named or min(USUAL_MARKETS, max(counts.values(), default=1))
        if starts := [start_ms for start_ms, markets in counts.items() if markets >= needed]:
            return max(starts, key=lambda start_ms: drawn(seed, "start", start_ms))
    return None


def _day_before(session: Session, coverage: Coverage, start_ms: int) -> Series:
    """From the midnight before the last one, so that it holds a bar even after a gap. It ends with the start's."""
    from_ms = max(coverage.first_ms, floor_ms(start_ms, DAY_MS) - DAY_MS)
    return load_history(session, [coverage.market], from_ms, start_ms + 1).series[coverage.market]


def _preference(day: Series, start_ms: int) -> tuple[bool, float, str]:
    """BTC and ETH, and then the busiest before the start."""
    before = day.between(0, start_ms).columns()
    is_first = coin_of(day.instrument.symbol) in _FIRST_COINS
    return not is_first, -float(before.close @ before.volume), day.instrument.symbol


def _level(day: Series, start_ms: int) -> Level:
    before = day.between(0, start_ms).volume
    return Level(float(day.columns().open[-1]), float(before.mean()) if len(before) else 0)


def _market(session: Session, stored: Sequence[Coverage], coverage: Coverage, start_ms: int) -> EpisodeMarket:
    """A venue's step is today's, and so tells of later prices. It is set from the first price, as in a recording."""
    market = coverage.market
    first = load_history(session, [market], coverage.first_ms, coverage.first_ms + 1).series[market]
    return EpisodeMarket(
        market=market,
        shown_as=market,
        first_ms=min(each.first_ms for each in stored if (each.market, each.label) == (market, coverage.label)),
        tick_from_ms=max(coverage.first_ms, start_ms - DAY_MS),
        step=size_step(float(first.columns().open[0])),
        min_notional=coverage.instrument.min_notional,
    )


def _too_little(group: Sequence[Coverage], given: StartPractice) -> Refusal:
    longest = {each.market: each for each in sorted(group, key=lambda each: each.end_ms - each.first_ms)}
    spans = sorted(longest.values(), key=lambda each: each.end_ms - each.first_ms, reverse=not given.symbols)
    span, asked = spans[0], f"{given.days} day{'s' * (given.days > 1)}"
    has = f"{span.market} has bars from {rfc3339(span.first_ms)} to {rfc3339(span.end_ms)}."
    if given.start is None:
        message = (
            f"The league's price history has no {asked} in a row{' for all of those markets' * bool(given.symbols)}."
        )
        return Refusal(Code.TOO_LITTLE_HISTORY, message, field="days", hint=f"{has} Ask for fewer days.")
    message = f"The league's price history does not cover the {asked} from {rfc3339(given.start)}."
    return Refusal(Code.TOO_LITTLE_HISTORY, message, field="start", hint=f"{has} Ask for days within them.")
