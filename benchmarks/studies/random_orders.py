"""Every kind of order, long and short at once, sent through the engine at moments that nobody chose."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import product
from typing import NamedTuple, get_args

from msgspec.structs import replace
from scipy.special import stdtrit

from app.engine.commands import Add, CloseAll, Enter, Open, PlanTerms, TradingCommand
from app.engine.engine import Engine
from app.engine.fills import slipped
from app.engine.orders import EntryType, make_id
from app.engine.prices import Bar, Quote
from app.engine.rulebook import Rulebook
from app.engine.times import MINUTE_MS
from benchmarks.studies.common import Estimate, clustered_mean, drain
from benchmarks.studies.episodes import Episode, Update

# In usual moves of one minute.
DISTANCES = {"tight": Decimal("0.3"), "near": Decimal("1.5"), "far": Decimal(5)}
_ENTRY_DISTANCE = Decimal("0.5")
_NOTIONAL = Decimal(500)
_ROOM_FOR_COSTS = Decimal("0.002")
_FALSE_ALARMS = 0.01


class Recipe(NamedTuple):
    entry: EntryType
    stop: str
    target: str
    plan: str | None = None

    def __str__(self) -> str:
        return f"{self.entry}, {self.plan or f'{self.stop} stop, {self.target} target'}"


RECIPES = [Recipe(*parts) for parts in product(get_args(EntryType), DISTANCES, DISTANCES)]
PLANS = [
    *(Recipe(entry, "far", "far", "tight trail") for entry in get_args(EntryType)),
    *(Recipe("market", "near", "far", plan) for plan in ("near trail", "break-even", "ladder", "all three")),
    Recipe("market", "near", "near", "waiting add"),
    Recipe("breakout", "near", "near", "bracket"),
]


class Result(NamedTuple):
    recipe: Recipe
    cluster: int
    r: float
    basis_points: float
    follows_tip: bool


def trade_episodes(episodes: Iterable[Episode], rules: Rulebook, recipes: Sequence[Recipe] = RECIPES) -> list[Result]:
    """Each order has a new account, so that no limit and no earlier result decides which trades are made."""
    # Four quotes to a minute would otherwise count as a lost feed.
    rules = replace(rules, freshness=replace(rules.freshness, stale_after_ms=MINUTE_MS, book_wait_ms=MINUTE_MS))
    return [result for episode in episodes for result in _trade(episode, rules, recipes)]


def tipped(results: Iterable[Result]) -> list[Result]:
    """Of each long and short, the one that an agent with the episode's tip would have sent."""
    return [result for result in results if result.follows_tip]


def by_recipe(results: Sequence[Result]) -> dict[Recipe, Estimate]:
    return {
        recipe: clustered_mean((each.cluster, each.r) for each in results if each.recipe == recipe)
        for recipe in dict.fromkeys(each.recipe for each in results)
    }


def gaining(results: Sequence[Result]) -> list[Recipe]:
    """The recipes whose mean R is above zero beyond sampling error: one-sided t tests, at 1% for all together."""
    means = by_recipe(results)
    return [
        recipe
        for recipe, r in means.items()
        if r.clusters > 1 and r.mean > r.error * stdtrit(r.clusters - 1, 1 - _FALSE_ALARMS / len(means))
    ]


def _trade(episode: Episode, rules: Rulebook, recipes: Sequence[Recipe]) -> list[Result]:
    engine, agents = Engine(rules, "recorded"), dict(enumerate(product(recipes, (1, -1)), 1))
    engine.list_market(episode.instrument)
    _play(engine, episode.before)
    now_ms = engine.state.now_ms
    for agent, (recipe, sign) in agents.items():
        engine.submit(agent, agent, Open(), now_ms)
        for command in _commands(agent, recipe, sign, episode, rules):
            engine.submit(agent, agent, command, now_ms)
    _play(engine, episode.during)
    now_ms = engine.state.now_ms
    for agent in engine.exposed_agents():
        engine.submit(agent, agent, CloseAll(), now_ms)
    _play(engine, episode.after)
    if left := list(engine.exposed_agents()):
        raise RuntimeError(f"Agents {left} could not close at {now_ms}. Leaving their trades out would bias the study.")
    results = []
    for agent, trade in drain(engine)[0]:
        recipe, sign = agents[agent]
        basis_points = float(trade.pnl / (trade.qty * trade.entry_price)) * 10_000
        results.append(Result(recipe, episode.cluster, float(trade.r), basis_points, sign == episode.tip))
    return results


def _commands(agent: int, recipe: Recipe, sign: int, episode: Episode, rules: Rulebook) -> Iterator[TradingCommand]:
    entry = _entry(recipe, sign, episode, rules)
    assert entry.target is not None
    # The account's first entry opened it, so the order and its position are named after the second.
    order_id, position_id = make_id("ord", agent, 2), make_id("pos", agent, 2)
    if recipe.plan == "bracket":
        yield from (entry, replace(_entry(recipe, -sign, episode, rules), oco=order_id))
    elif recipe.plan == "waiting add":
        assert entry.stop is not None
        yield replace(entry, max_risk=3 * _NOTIONAL * (abs(1 - entry.stop / episode.price) + _ROOM_FOR_COSTS))
        yield Add(position_id, _NOTIONAL, "notional", type="limit", price=(episode.price + entry.stop) / 2)
    elif recipe.plan is not None:
        terms = _plan(recipe.plan, entry.target, sign, episode)
        yield replace(entry, target=None if terms.targets else entry.target, plan=terms)
    else:
        yield entry


def _plan(name: str, far_target: Decimal, sign: int, episode: Episode) -> PlanTerms:
    def short_of_target(moves: Decimal) -> Decimal:
        return far_target - sign * (DISTANCES["far"] - moves) * episode.move

    def pct(distance: str) -> Decimal:
        return (
            max(DISTANCES[distance] * episode.move, 2 * episode.instrument.tick_at(episode.price)) / episode.price * 100
        )

    ladder, soon = tuple(map(short_of_target, DISTANCES.values())), short_of_target(_ENTRY_DISTANCE)
    return {
        "tight trail": PlanTerms(trail_pct=pct("tight")),
        "near trail": PlanTerms(trail_pct=pct("near")),
        "break-even": PlanTerms(breakeven_at=soon),
        "ladder": PlanTerms(ladder),
        "all three": PlanTerms(ladder, breakeven_at=soon, trail_pct=pct("tight"), trail_from=ladder[1]),
    }[name]


def _entry(recipe: Recipe, sign: int, episode: Episode, rules: Rulebook) -> Enter:
    market = episode.instrument.market

    def away(moves: Decimal) -> Decimal:
        return sign * max(moves * episode.move, episode.instrument.tick_at(episode.price))

    price = episode.price + away(_ENTRY_DISTANCE) * {"market": 0, "limit": -1, "breakout": 1}[recipe.entry]
    # A target inside the slippage would be refused.
    fill = price if recipe.entry == "limit" else slipped(price, sign, rules.costs(market))
    return Enter(
        market,
        "buy" if sign > 0 else "sell",
        _NOTIONAL,
        stop=price - away(DISTANCES[recipe.stop]),
        unit="notional",
        type=recipe.entry,
        price=None if recipe.entry == "market" else price,
        target=fill + away(DISTANCES[recipe.target]),
    )


def _play(engine: Engine, updates: Iterable[Update]) -> None:
    for update in updates:
        if isinstance(update, Bar):
            engine.on_bars([update])
        elif isinstance(update, Quote):
            engine.on_quote(update, update.at_ms)
        else:
            engine.on_print(update, update.at_ms)
