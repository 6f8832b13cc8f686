"""What a comparison is to play, and what it has played so far. Both are saved, so that it can go on after a stop."""

import inspect
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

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
from agents_house.strategies.loading import load_strategy
from app.clock import Clock
from app.engine.codec import encode_canonical
from app.engine.prices import market_key
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS
from app.settings import SetupError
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
    spans = playable_spans((await league.history()).spans, rules, Clock().now_ms())
    if not spans:
        raise SetupError("The league has no price history to practise on yet. Its operator can import a recording.")
    markets = list(dict.fromkeys(market_named(written, spans) for written in terms.symbols))
    if not markets:
        listed = [market_key(each.venue, each.symbol) for each in (await league.markets()).markets]
        markets = usual_markets(spans, listed, terms.days * DAY_MS)
    played = {each for entry in roster.agents for each in _markets(_original(entry, roster), markets, list(spans))}
    episodes = choose_episodes(shared_spans(spans, played), terms.episodes, terms.days, terms.seed)
    return Plan(episodes, markets, list(spans))


def players_of(roster: Roster, plan: Plan) -> list[Player]:
    players = []
    for entry in roster.agents:
        original = _original(entry, roster)
        if isinstance(original, RuleEntry):
            behaviour: list[object] = [original, _source_of(original)]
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


def _source_of(entry: RuleEntry) -> bytes:
    """The file of its strategy, so that an edited one is played afresh."""
    with suppress(TypeError, OSError):
        return Path(inspect.getfile(type(load_strategy(entry.strategy, entry.parameters)))).read_bytes()
    return b""
