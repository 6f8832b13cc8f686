"""What can be traded, at what prices, and under which rules."""

from msgspec import UNSET
from msgspec.structs import asdict

from app.access.call import Call
from app.contract.inputs import Input
from app.contract.markets import ListMarkets, MarketList, MarketView, VenueView
from app.contract.replies import time_or_none
from app.engine.rulebook import RulesInForce
from app.operations.operation import operation
from app.runtime.command_gateway import MarketStatus
from app.runtime.league import League
from app.runtime.symbols import Symbols


@operation("GET", "/api/rules", keyed=False)
async def get_rules(call: Call, given: Input) -> RulesInForce:
    """The rulebook in force: starting capital, each venue's fees and slippage, the risk limits and the scoring.
    Also its earlier editions."""
    return RulesInForce(**asdict(call.league.rules), prices=call.league.prices.label)


@operation("GET", "/api/markets", keyed=False)
async def list_markets(call: Call, given: ListMarkets) -> MarketList:
    """The markets that you can trade, busiest first, with bid, ask, tick, size step and funding. Name a symbol to get
    just that one."""
    league = call.league
    symbols = league.singleton(Symbols)
    named, symbol = (given.venue, None) if given.symbol is None else symbols.split(given.venue, given.symbol)
    venues = league.venues if named is None else (symbols.venue(named),)
    if symbol is None:
        instruments = [each for each in league.market_data.instruments().values() if each.venue in venues]
    else:
        instruments = [each for venue in venues if (each := symbols.find(venue, symbol)) is not None]
    instruments = [each for each in instruments if not league.rules.is_context(each.market)]
    start = given.position() or 0
    end = start + given.limit
    statuses = (league.market_data.market(instrument.market) for instrument in instruments[start:end])
    now_ms = league.clock.now_ms()
    markets = [_market_view(status, now_ms) for status in statuses if status is not None]
    return MarketList(markets, venue_views(league), league.prices.label, str(end) if end < len(instruments) else None)


def venue_views(league: League) -> list[VenueView]:
    return [VenueView(**asdict(status)) for status in league.market_data.venues()]


def _market_view(status: MarketStatus, now_ms: int) -> MarketView:
    instrument, quote = status.instrument, status.quote
    return MarketView(
        venue=instrument.venue,
        symbol=instrument.symbol,
        bid=None if quote is None else quote.bid,
        ask=None if quote is None else quote.ask,
        stale=status.why_stale is not None,
        age_ms=None if quote is None else max(0, now_ms - quote.at_ms),
        tick=instrument.tick if quote is None else instrument.tick_at(quote.ask),
        step=instrument.step,
        min_qty=instrument.min_qty,
        min_notional=instrument.min_notional,
        funding_rate=status.outlook.rate,
        next_funding_at=time_or_none(status.outlook.next_ms),
        closed_until=time_or_none(status.closed_until_ms) or UNSET,
        cycle_price=status.cycle_price or UNSET,
    )
