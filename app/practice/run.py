"""One run as a process holds it: a league of its own, made of the run's store, clock, engine and markets."""

from contextlib import closing

from msgspec import Struct
from msgspec.json import decode
from msgspec.structs import asdict, replace
from sqlmodel import Session

from app.access.gate import Gate
from app.engine.prices import split_market
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Dates, Ranking, Rulebook
from app.exports.downloads import Downloads
from app.leaderboard.reviews import MinuteBars
from app.leaderboard.standings import StoredRows
from app.market.simulated import LABEL as SIMULATED
from app.practice.bar_cache import BarCache
from app.practice.engine import AGENT, RunEngine, open_account
from app.practice.episode import Episode
from app.practice.markets import Moment, RunClock
from app.practice.pacing import RunPacer
from app.practice.prices import EpisodePrices
from app.practice.services import NoNotice, RememberedRow, RunBars, RunGate
from app.practice.snapshots import RunSnapshots
from app.runtime.league import League
from app.settings import Settings
from app.snapshots.snapshot_cache import SnapshotCache
from app.store.db.memory import MemoryDatabase, empty_image
from app.store.identity import Identity, Prices
from app.store.queries.agents import Agent
from app.store.queries.practice import RunHead
from app.store.tables.agents import AgentRow
from app.views.notices import LatestNotice


class Setup(Struct, frozen=True):
    """A run keeps the rules that it began under."""

    episode: Episode
    identity: Identity
    agent: Agent


class Run:
    def __init__(self, live: League, settings: Settings, bars: BarCache, head: RunHead) -> None:
        setup = decode(head.setup, type=Setup)
        self.live, self.head, self.setup, self.episode, self.agent = live, head, setup, setup.episode, setup.agent
        prices = EpisodePrices(setup.episode, bars)
        self.engine = RunEngine(live, head.id, setup.identity, prices)
        self.database, self.markets = self.engine.database, self.engine.markets
        self.league = league = League(
            settings=settings,
            secret=live.secret,
            rules=setup.identity.rules,
            prices=setup.identity.prices,
            clock=RunClock(self.markets, live.clock.machine),
            database=self.database,
            venues=self.markets.venue_names,
            gateway=self.engine,
            market_data=self.markets,
            score_night=live.score_night,
            basket=self.markets.basket,
        )
        league.provide(run_of, self)
        league.provide(Gate, RunGate(live, head.agent_id, self.database))
        league.provide(StoredRows, RememberedRow(league, self.database))
        league.provide(LatestNotice, NoNotice(league))
        league.provide(SnapshotCache, RunSnapshots(league, self.markets, live.singleton(RunPacer)))
        league.provide(MinuteBars, RunBars(league, live, prices))
        league.provide(Downloads, live.singleton(Downloads))

    def close(self) -> None:
        self.league.closing.set()
        if not self.database.is_held():
            self.database.forget()


def run_of(league: League) -> Run:
    """For `League.singleton`. Only a run's league has one."""
    hint = "Start a run with POST /api/practice, or the start_practice tool, and use that run's url and key."
    raise Refusal(
        Code.NOT_PRACTICE, "This is for a practice run. In the live league, time passes by itself.", hint=hint
    )


def setup_of(episode: Episode, rules: Rulebook, agent: Agent) -> Setup:
    """`agent` is the one that starts the run."""
    if episode.label == SIMULATED:
        prices = Prices("simulated", f"{SIMULATED}, which hold no edge, in a practice run", is_practice=True)
    else:
        # A recording's label may name its dates.
        kind = "recorded and simulated" if SIMULATED in episode.label else "recorded"
        label = f"{kind} prices, masked," if episode.is_masked else episode.label
        prices = Prices("recorded", f"{label} in a practice run", is_practice=True)
    player = Agent(AGENT, agent.slug, agent.name, agent.house, False, episode.start_ms, agent.invited)
    return Setup(episode, Identity(_rules_of(episode, rules), prices), player)


def _rules_of(episode: Episode, rules: Rulebook) -> Rulebook:
    """The league's, without what only a contest has: its dates, its markets, its ranking and its cycle's price."""
    shown = [split_market(each.shown_as) for each in episode.markets]
    venues = {
        name: replace(venue, symbols=venue.symbols and tuple(each for at, each in shown if at == name), context=())
        for name, venue in rules.venues.items()
    }
    fills = replace(rules.fills, price="book")
    if episode.is_masked:
        # They are free text, which may name the markets.
        rules = replace(rules, title="", description="")
    return replace(rules, venues=venues, fills=fills, dates=Dates(), ranking=Ranking(), earlier_editions=())


def first_image(setup: Setup, key_hash: str, moment: Moment) -> bytes:
    """A new run's store, with its account open. It blocks."""
    database = MemoryDatabase()
    database.load(empty_image())
    with closing(database):
        with database.writing() as session:
            _enrol(session, setup.agent, key_hash)
            open_account(session, setup.identity, moment)
        return database.image()


def _enrol(session: Session, agent: Agent, key_hash: str) -> None:
    row = AgentRow(**asdict(agent), skeleton=agent.slug, key_hash=key_hash, last_seen_ms=agent.joined_ms)
    row.btc_at_joining = row.eth_at_joining = "1"
    session.add(row)
    session.flush()
