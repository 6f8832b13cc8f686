"""What a comparison is to play, and what it has played so far. Both are saved, so that it can go on after a stop."""

from contextlib import suppress
from decimal import Decimal
from hashlib import sha256

from msgspec import Struct, field, to_builtins

from agents_house.practice.episodes import (
    Episode,
    choose_episodes,
    market_named,
    playable_spans,
    shared_spans,
    usual_markets,
)
from agents_house.roster import ModelEntry, ReverseEntry, Roster, RosterEntry, RuleEntry
from agents_house.runner.turns import step_s
from agents_house.strategies.loading import source_of
from app.clock import Clock
from app.contract.markets import HistorySpan
from app.engine.codec import encode_canonical
from app.engine.prices import market_key, split_market
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS
from app.market.simulated import LABEL as SIMULATED
from app.settings import SetupError
from app.venues.registry import VENUES
from skill_league import AsyncClient

# These may change without changing what a model does, so a higher cap does not throw away what it has played.
_NOT_BEHAVIOUR = ("daily_cap", "key_env", "timeout_s")


class Terms(Struct, frozen=True):
    """What the user asked for. `symbols` are for the agents that name no markets."""

    episodes: int
    days: int
    seed: int
    symbols: tuple[str, ...] = ()
    masked: bool = True


class Plan(Struct, frozen=True):
    """`markets` are those of the agents that name none. `known` are all that the history had."""

    episodes: list[Episode]
    markets: list[str]
    known: list[str]


class Outcome(Struct, frozen=True):
    """One agent's result in one episode."""

    return_pct: float
    trades: int
    sum_r: float
    buy_and_hold_pct: float | None
    cost: Decimal
    model_calls: int
    failed_calls: int
    unreadable_calls: int
    prices: str


class OpenRun(Struct, frozen=True):
    episode: int
    id: str
    url: str
    key: str
    markets: list[str]


class Progress(Struct):
    """Both tables are keyed by a player's `digest`, and `outcomes` then by the episode's index."""

    plan: Plan | None = None
    outcomes: dict[str, dict[int, Outcome]] = field(default_factory=dict)
    open_runs: dict[str, OpenRun] = field(default_factory=dict)


class Player(Struct, frozen=True):
    """An agent in a comparison. `original` is its own entry, or that of the agent that it reverses.

    `digest` changes with anything that could change its results.
    """

    entry: RosterEntry
    original: RuleEntry | ModelEntry
    markets: tuple[str, ...]
    step_s: int
    digest: str

    @property
    def name(self) -> str:
        return self.entry.name


async def make_plan(league: AsyncClient, rules: Rulebook, roster: Roster, terms: Terms) -> Plan:
    history = (await league.history()).spans
    listed = [market_key(each.venue, each.symbol) for each in (await league.markets()).markets]
    # A demo may have both. Simulated prices hold no edge, so they are played only if the real ones will not do.
    with suppress(SetupError):
        return _plan_on([each for each in history if SIMULATED not in each.prices], listed, rules, roster, terms)
    return _plan_on(history, listed, rules, roster, terms)


def _plan_on(history: list[HistorySpan], listed: list[str], rules: Rulebook, roster: Roster, terms: Terms) -> Plan:
    if not (spans := playable_spans(history, rules, Clock().now_ms())):
        raise SetupError("The league has no price history to practise on yet. Its operator can import a recording.")
    markets = list(dict.fromkeys(market_named(written, spans) for written in terms.symbols))
    markets = markets or usual_markets(spans, listed, terms.days * DAY_MS)
    played = {each for entry in roster.agents for each in _markets(_original(entry, roster), markets, list(spans))}
    episodes = choose_episodes(shared_spans(spans, played), terms.episodes, terms.days, terms.seed)
    return Plan(episodes, markets, list(spans))


def players_of(roster: Roster, plan: Plan) -> list[Player]:
    players = []
    for entry in roster.agents:
        original = _original(entry, roster)
        if isinstance(original, RuleEntry):
            behaviour: list[object] = [original, source_of(original.strategy, original.parameters)]
        else:
            # A reverse needs its original's replies, so the two can only be played again together.
            reverses = sorted(each.name for each in roster.agents if _original(each, roster) is original)
            fields = {name: value for name, value in to_builtins(original).items() if name not in _NOT_BEHAVIOUR}
            behaviour = [fields, roster.models, reverses]
        markets = _markets(original, plan.markets, plan.known)
        players.append(Player(entry, original, markets, step_s(entry, roster), digest_of(entry.name, behaviour)))
    return players


def digest_of(*values: object) -> str:
    return sha256(encode_canonical(values)).hexdigest()[:16]


def _original(entry: RosterEntry, roster: Roster) -> RuleEntry | ModelEntry:
    if isinstance(entry, ReverseEntry):
        return _original(next(each for each in roster.agents if each.name == entry.of), roster)
    return entry


def _markets(entry: RuleEntry | ModelEntry, usual: list[str], known: list[str]) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(market_named(written, known) for written in entry.markets)) or tuple(usual)
    except SetupError as error:
        raise SetupError(f"{entry.name}: {error}") from None


def stand_ins(roster: Roster, terms: Terms, plan: Plan) -> list[str]:
    """A sentence for each market that was asked for on one venue, and is played on another."""
    asked = [*terms.symbols, *(each for entry in roster.agents for each in _original(entry, roster).markets)]
    return [
        f"The price history has no {written}, so {played} is played in its place, at that venue's costs."
        for written in dict.fromkeys(asked)
        if (venue := written.partition(":")[0].lower()) in VENUES
        and split_market(played := market_named(written, plan.known))[0] != venue
    ]
