"""This cycle's snapshot of the markets, or the part of it that an agent asks for."""

from collections.abc import Sequence

from msgspec.structs import replace

from app.access.call import Call
from app.contract.snapshot import (
    HOURLY_BARS,
    MINUTE_BARS,
    Detail,
    GetSnapshot,
    Incomplete,
    Scorecard,
    ScorecardView,
    Snapshot,
    SnapshotView,
)
from app.engine.prices import market_key
from app.engine.times import rfc3339
from app.operations.operation import operation
from app.runtime.league import League
from app.runtime.symbols import Symbols
from app.snapshots.snapshot_cache import SnapshotCache
from app.views.fields import same_fields

# Over MCP a reply lands in a model's context, so these keep the default under 20,000 characters.
_MCP_BARS = 24
_BRIEF_RANKS = 3
_BRIEF_REASONS = 3
_TOO_NEW = "It was not listed when this snapshot was built."


@operation("GET", "/api/snapshot", keyed=False)
async def get_snapshot(call: Call, given: GetSnapshot) -> SnapshotView:
    """Signals for every market, from closed bars, or detail and bars for the symbols that you name. Prices are closes,
    and list_markets has the live quote; but in a contest, a market marked tradable fills at the price shown here.

    It is the same for everyone in a cycle, and also has BTC against ETH and the state of the US stock market."""
    return await view_snapshot(call.league, given, small=call.interface == "mcp")


async def view_snapshot(league: League, given: GetSnapshot, *, small: bool) -> SnapshotView:
    cache = league.singleton(SnapshotCache)
    venue = None if given.venue is None else league.singleton(Symbols).venue(given.venue)
    stored = await (cache.current() if given.id is None else cache.by_id(given.id))
    snapshot = await cache.at_interval(stored, given.interval)
    cards = {market_key(card.venue, card.symbol): card for card in snapshot.scorecards}
    named = list(dict.fromkeys(_market(league, cards, venue, written) for written in given.symbols))
    chosen = [
        market for market in named or cards if market in cards and (named or venue in (None, cards[market].venue))
    ]
    brief = given.form == "brief" or (given.form is None and small and not named)
    details = [await cache.detail(stored, market) for market in chosen if named]
    few = _MCP_BARS // len(named) if small and named else None
    incomplete = _incomplete(snapshot, chosen)
    if absent := tuple(market for market in named if market not in cards):
        incomplete.append(Incomplete(_TOO_NEW, absent))
    ranking = snapshot.cross_market.relative_strength
    if named or venue:
        ranking = tuple(each for each in ranking if market_key(each.venue, each.symbol) in chosen)
    if brief:
        ranking = ranking[:_BRIEF_RANKS] + ranking[_BRIEF_RANKS:][-_BRIEF_RANKS:]
    return SnapshotView(
        **same_fields(SnapshotView, snapshot, but=("cross_market", "scorecards", "details", "incomplete")),
        next_at=rfc3339(stored.cycle_ms + league.rules.cycle_ms),
        cross_market=replace(snapshot.cross_market, relative_strength=ranking),
        scorecards=tuple(_card_view(cards[market], brief=brief) for market in chosen),
        details=tuple(_cut(detail, given, few) for detail in details),
        incomplete=tuple(_fewer_reasons(incomplete) if brief else incomplete),
    )


def _market(league: League, cards: dict[str, Scorecard], venue: str | None, written: str) -> str:
    symbols = league.singleton(Symbols)
    # In a list, `venue` is only for the symbols that name none.
    named, symbol = symbols.split(None, written)
    # An earlier snapshot may hold a market that has since left the listing.
    if named is not None and (market := market_key(named.lower(), symbol)) in cards:
        return market
    return symbols.resolve(named or venue, symbol).market


def _card_view(card: Scorecard, *, brief: bool) -> ScorecardView:
    signals = card.signals
    view = ScorecardView(
        card.venue,
        card.symbol,
        card.price,
        change_pct=_short(signals.change_pct, 2),
        rsi=_short(signals.rsi, 1),
        ensemble=_short(signals.ensemble, 3),
        conviction=signals.conviction,
        volatility=signals.volatility,
        volume=signals.volume,
        tradable=card.tradable,
    )
    return view if brief else replace(view, price_at=card.price_at, signals_at=card.signals_at, signals=signals)


def _short(value: float | None, places: int) -> float | None:
    return None if value is None else round(value, places) + 0.0


def _cut(detail: Detail, given: GetSnapshot, few: int | None) -> Detail:
    minutes = few or MINUTE_BARS if given.minute_bars is None else given.minute_bars
    hours = few or HOURLY_BARS if given.hourly_bars is None else given.hourly_bars
    return replace(
        detail,
        minute_bars=detail.minute_bars[-minutes:] if minutes else (),
        hourly_bars=detail.hourly_bars[-hours:] if hours else (),
    )


def _incomplete(snapshot: Snapshot, chosen: Sequence[str]) -> list[Incomplete]:
    narrowed = (replace(each, markets=tuple(m for m in each.markets if m in chosen)) for each in snapshot.incomplete)
    return [each for each in narrowed if each.markets]


def _fewer_reasons(incomplete: list[Incomplete]) -> list[Incomplete]:
    rest = tuple(market for each in incomplete[_BRIEF_REASONS:] for market in each.markets)
    return incomplete[:_BRIEF_REASONS] + ([Incomplete("Other causes: see the full form.", rest)] if rest else [])
