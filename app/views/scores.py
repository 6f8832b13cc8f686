"""A night's result for one agent, as the API shows it."""

from msgspec.structs import asdict
from sqlmodel import Session

from app.contract.standings import MidnightPrices, ScoreView
from app.engine.rulebook import Edition, Rulebook
from app.engine.times import DAY_MS, floor_ms, rfc3339
from app.scoring.returns import returns_of
from app.scoring.timing import unbroken_runs
from app.store.queries.agents import Agent
from app.store.queries.marks import Basket, baskets_at_joining
from app.store.queries.midnight_prices import midnight_prices
from app.store.queries.nights import Night, latest_night
from app.store.queries.scores import Result, find_standing, results_before
from app.views.fields import same_fields
from app.views.trading import head_view


def score_view(night: Night, result: Result, start: Basket, rules: Edition) -> ScoreView:
    """`rules` are those that the agent joined under."""
    equity = result.equity
    returns = None if equity is None else returns_of(equity, start.gain_pct(night.basket), result.model_cost, rules)
    return ScoreView(
        as_of=rfc3339(night.cutoff_ms),
        scheduled=night.scheduled,
        rulebook=night.rulebook,
        head=head_view(result.head),
        **same_fields(ScoreView, result, but=("head",)),
        **asdict(result.score),
        return_pct=None if returns is None else returns.return_pct,
        excess_pct=None if returns is None else returns.excess_pct,
        cost_adjusted_pct=None if returns is None else returns.cost_adjusted_pct,
    )


def scores_before(
    session: Session, rules: Rulebook, agent: int, before: int | None, limit: int
) -> list[tuple[int, ScoreView]]:
    """Newest first, each with the cursor that continues after it."""
    start, joined_under = baskets_at_joining(session, [agent])[agent], rules.joined_under(agent)
    results = results_before(session, agent, before, limit)
    return [(night.id, score_view(night, result, start, joined_under)) for night, result in results]


def published_midnights(session: Session, agent: Agent, night_id: int) -> list[MidnightPrices]:
    """The prices that this run had, of the markets that the agent has traded, from its first trade's day on."""
    latest = latest_night(session)
    if latest is None or (standing := find_standing(session, latest, agent)[1]) is None:
        return []
    prices = midnight_prices(session, night_id, standing.markets, floor_ms(standing.first_opened_ms, DAY_MS))
    return [
        MidnightPrices(run[0].market, rfc3339(run[0].at_ms), [each.price for each in run])
        for run in unbroken_runs(prices)
    ]
