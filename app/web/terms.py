"""The rulebook in force, in the words that the site, the guides and MCP share."""

from decimal import Decimal

from msgspec import Struct

from app.engine.money import ONE
from app.engine.prices import split_market
from app.engine.rulebook import Rulebook
from app.market.coins import coin_of
from app.runtime.league import League
from app.venues.registry import spec_of
from app.web.formats import counted

_EXAMPLE_RISK = Decimal("0.01")


class Figure(Struct, frozen=True):
    """The ranking figure: its field in a leaderboard row, its name, and the words that follow "ranked on"."""

    field: str
    name: str
    ranked_on: str


_FIGURES = {
    "skill": Figure("skill", "skill score", "skill, not luck"),
    "return": Figure("return_pct", "return", "return"),
    "cost_adjusted_excess": Figure(
        "cost_adjusted_pct", "cost-adjusted excess return", "beating buy and hold, after model costs"
    ),
}


class Example(Struct, frozen=True):
    """An example order that the rulebook allows. `price` names the market's field that its stop is set from."""

    venue: str
    symbol: str
    price: str
    risk: Decimal


class Terms(Struct, frozen=True):
    """`rank_needs` completes "a rank takes ...", and is empty if every agent is ranked."""

    figure: Figure
    by_skill: bool
    # By the rulebook, or because the operator allows no walk-ins.
    by_invite: bool
    rank_needs: str
    at_cycle_prices: bool
    has_equities: bool
    example: Example


def terms_of(league: League) -> Terms:
    rules = league.rules
    by_skill, at_cycle_prices = rules.ranking.figure == "skill", rules.fills.price == "cycle"
    needs = [counted(rules.scoring.min_trades, "finished trade")] if by_skill else []
    if rules.ranking.min_days:
        needs.append(f"{counted(rules.ranking.min_days, 'day')} of taking part")
    return Terms(
        figure=_FIGURES[rules.ranking.figure],
        by_skill=by_skill,
        by_invite=rules.admission.invite_only or not league.walk_ins_per_day,
        rank_needs=" and ".join(needs),
        at_cycle_prices=at_cycle_prices,
        has_equities=any(spec_of(venue).hours for venue in league.venues),
        example=Example(*_example_market(league), "cycle_price" if at_cycle_prices else "bid", _example_risk(rules)),
    )


def _example_market(league: League) -> tuple[str, str]:
    """The first that can be traded, and one that never closes if there is any."""
    if league.prices.is_practice:
        return split_market(next(iter(league.market_data.instruments())))
    for venue in sorted(league.venues, key=lambda venue: spec_of(venue).hours is not None):
        if (symbols := league.rules.venues[venue].symbols) != ():
            return venue, "BTC" if symbols is None else coin_of(symbols[0])
    return league.venues[0], "BTC"


def _example_risk(rules: Rulebook) -> Decimal:
    """Small enough for any rulebook's limits: the examples' stop is 2% away, so their value is 50 times their risk."""
    limits = rules.limits
    allowed = min(limits.position_risk or ONE, limits.total_risk or ONE, limits.leverage / 50)
    return rules.capital * min(_EXAMPLE_RISK, allowed / 2)
