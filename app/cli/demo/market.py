"""The demo's prices and dates, recorded in its store so that they are the same at every start."""

from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from app.clock import Clock
from app.engine.codec import encode
from app.engine.rulebook import Dates, Listing, Rulebook
from app.engine.times import DAY_MS, floor_ms, to_datetime
from app.market.coins import coin_of
from app.market.history import History, Timeline
from app.market.offline import OfflineSource
from app.market.replay import Replay
from app.market.simulated import COINS
from app.market.simulated_markets import SimulatedMarkets
from app.settings import Settings, SetupError
from app.store.identity import Identity, Prices, claim_identity, read_fact, read_identity, write_fact
from app.store.opening import open_store, peek_identity
from app.venues.source import Offering

PAST_MS = 30 * DAY_MS
# Bars from before the house agents' first day, for their indicators.
WARM_UP_MS = 2 * DAY_MS

_SEED = 1
_SHARE_PLAYED = 0.75
_ORIGIN_FACT = "demo:origin"
_ELSEWHERE = "Give another --data-dir, and unset LEAGUE_DATABASE_URL if it is set."


class _Origin(Struct, frozen=True):
    """All that decides a demo's prices and dates. `recording` is a digest, and None for the simulated market."""

    begun_ms: int
    seed: int
    recording: str | None
    is_finished: bool = False


def claim_market(
    settings: Settings,
    data_dir: Path,
    rules: Rulebook,
    recording: History | None,
    now_ms: int,
    *,
    is_finished: bool = False,
) -> tuple[Timeline, Identity]:
    """The timeline that this store began with, or a new one for an empty store."""
    _refuse_live_store(settings, data_dir)
    origin = _Origin(now_ms, _SEED, None if recording is None else _digest(recording), is_finished)
    dated = _dated(rules, origin)
    with closing(open_store(settings, data_dir)) as database, database.writing() as session:
        stored = read_identity(session)
        if stored is not None:
            text = read_fact(session, _ORIGIN_FACT)
            first = None if text is None else msgspec.json.decode(text, type=_Origin)
            if first is None or first.recording != origin.recording:
                raise SetupError(
                    f"This store holds a league on {stored.prices.label}, which are not the prices asked for now. "
                    f"Start it with the --recording, or none, that it began with. Or: {_ELSEWHERE}"
                )
            if first.is_finished != is_finished:
                raise SetupError(
                    f"This demo began {'with' if first.is_finished else 'without'} --finished, and must go on so. "
                    f"Or: {_ELSEWHERE}"
                )
            # The label is the stored one, so a recording's folder may be moved or renamed.
            timeline = _timeline(first, rules, recording)
            return timeline, Identity(_dated(rules, first), stored.prices)
        timeline = _timeline(origin, rules, recording)
        identity = Identity(dated, Prices("simulated" if recording is None else "recorded", timeline.label))
        # One transaction for both, because a recording's label depends on the day on which its demo began.
        claim_identity(session, identity, now_ms)
        write_fact(session, _ORIGIN_FACT, encode(origin).decode())
        return timeline, identity


def as_named(recording: History, rules: Rulebook) -> History:
    """If the rulebook names its first venue's markets, keeps only those, under the rulebook's symbols."""
    venue = next(iter(rules.venues.values()))
    if venue.symbols is None:
        return recording
    recorded = {coin_of(series.instrument.symbol): series for series in recording.series.values()}
    found = {
        symbol: recorded[coin] for symbol in venue.symbols + venue.context if (coin := coin_of(symbol)) in recorded
    }
    if found.keys().isdisjoint(venue.symbols):
        raise SetupError(f"The recording has none of the markets of the first venue: {', '.join(venue.symbols)}.")
    renamed = []
    for symbol, series in found.items():
        instrument = replace(series.instrument, symbol=symbol)
        settlements = tuple(replace(each, market=instrument.market) for each in series.settlements)
        renamed.append(replace(series, instrument=instrument, settlements=settlements))
    return History(recording.label, renamed)


class DemoSource(OfflineSource):
    """Adds the minimum turnover to every market's, so that all the recorded markets are listed."""

    def __init__(self, venue: str, timeline: Timeline, clock: Clock, listing: Listing) -> None:
        super().__init__(venue, timeline, clock)
        self._min_turnover = listing.min_turnover

    async def offerings(self) -> list[Offering]:
        return [replace(each, turnover=each.turnover + self._min_turnover) for each in await super().offerings()]


def _refuse_live_store(settings: Settings, data_dir: Path) -> None:
    stored = peek_identity(settings, data_dir)
    if stored is not None and stored.prices.kind == "live":
        raise SetupError(f"This store holds a live league: demo and live data never share a store. {_ELSEWHERE}")


def _timeline(origin: _Origin, rules: Rulebook, recording: History | None) -> Timeline:
    if recording is not None:
        return Replay(recording, origin.begun_ms, origin.seed)
    return SimulatedMarkets(origin.seed, floor_ms(origin.begun_ms, DAY_MS) - PAST_MS - WARM_UP_MS, _markets(rules))


def _markets(rules: Rulebook) -> Iterator[tuple[str, str]]:
    """Those that the rulebook names, and the usual coins on a venue where it names none."""
    for name, venue in rules.venues.items():
        usual = tuple(each.symbol for coin in COINS for each in coin.instruments if each.venue == name)
        for symbol in (usual if venue.symbols is None else venue.symbols) + venue.context:
            yield name, symbol


def _dated(rules: Rulebook, origin: _Origin) -> Rulebook:
    """Moves a contest's dates, keeping its length, so that it is well under way or ended at the last midnight."""
    dates = rules.begun_at(origin.begun_ms).dates
    if dates.end_ms is None:
        if origin.is_finished:
            raise SetupError(
                f"The rulebook {rules.name!r} has no end, so it cannot be shown --finished. Try --rulebook season."
            )
        return replace(rules, dates=Dates())
    length_ms = PAST_MS if dates.start_ms is None else dates.end_ms - dates.start_ms
    if origin.is_finished:
        start_ms = floor_ms(origin.begun_ms, DAY_MS) - length_ms
    else:
        start_ms = origin.begun_ms - min(int(length_ms * _SHARE_PLAYED), PAST_MS)
        start_ms += -start_ms % rules.cycle_ms
    return replace(rules, dates=Dates(to_datetime(start_ms), to_datetime(start_ms + length_ms)))


def _digest(recording: History) -> str:
    digest = sha256()
    for market, series in sorted(recording.series.items()):
        digest.update(encode((market, series.instrument.tick, series.settlements)))
        for column in (series.start_ms, series.ticks):
            digest.update(column.astype("<i8").tobytes())
    return digest.hexdigest()
