"""The inputs of returns besides equity: buy-and-hold prices and model costs, now or at a contest's end."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct
from sqlmodel import Session

from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS
from app.runtime.league import League
from app.runtime.symbols import Symbols
from app.scoring.model_calls import ModelCalls
from app.scoring.returns import Returns, returns_of
from app.store.queries.journal import ModelUsage, model_usage
from app.store.queries.marks import Basket, baskets_at_joining


class Valuation(Struct, frozen=True, gc=False):
    returns: Returns
    calls: ModelCalls


def current_basket(league: League, *, fresh: bool = False) -> Basket:
    """BTC and ETH mids from the first venue that is not stale, or else (unless `fresh`) the last good ones."""

    def mid(coin: str) -> Decimal | None:
        instruments = (league.singleton(Symbols).find(venue, coin) for venue in league.venues)
        markets = [status for each in instruments if each and (status := league.market_data.market(each.market))]
        usable = [status for status in markets if status.why_stale is None] or ([] if fresh else markets)
        return league.market_data.mids().get(usable[0].instrument.market) if usable else None

    return Basket(mid("BTC"), mid("ETH")) if league.basket is None else league.basket()


def usage_so_far(session: Session, rules: Rulebook, agents: list[int], now_ms: int) -> dict[int, ModelUsage]:
    # A decision is stamped by whichever process took it, whose clock may be a little ahead.
    return model_usage(session, agents, rules.dates.end_ms or now_ms + DAY_MS)


def read_valuations(
    session: Session, rules: Rulebook, equities: Mapping[int, Decimal], basket: Basket, now_ms: int
) -> dict[int, Valuation]:
    agents = list(equities)
    starts, used = baskets_at_joining(session, agents), usage_so_far(session, rules, agents, now_ms)
    return {
        agent: Valuation(
            returns_of(equities[agent], starts[agent].gain_pct(basket), used[agent].cost, rules.joined_under(agent)),
            used[agent].calls,
        )
        for agent in agents
    }
