"""A store full of agents who have really traded: through the engine and the committer, but with no server."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from pathlib import Path

from msgspec.structs import replace

from app.access.keys import secret_hash
from app.clock import Clock
from app.engine.commands import Close, Enter, Outcome, PlanTerms, TradingCommand
from app.engine.funding import holding_of
from app.engine.prices import Instrument, Quote, Settlement, split_market
from app.engine.times import HOUR_MS, floor_ms
from app.moderation.remarks import make_remark
from app.runtime.loading import load_engine
from app.settings import Settings
from app.store.commit import Batch
from app.store.db.database import Database
from app.store.db.ownership import raise_epoch
from app.store.idempotency import Submission, client_id_digest
from app.store.identity import LIVE_PRICES, Identity
from app.store.tables.agents import AgentRow
from tests.support.exchange_markets import default_markets
from tests.support.seeding import RULEBOOK, new_store
from tests.support.server import Server
from tests.support.services import PostgresServer

IDENTITY = Identity(RULEBOOK, LIVE_PRICES)
BTC, ETH = "bybit:BTCUSDT", "bybit:ETHUSDT"
# The simulated bids of the loopback exchange's eight busiest markets.
BIDS = {f"bybit:{symbol}": Decimal(market.bid) for symbol, market in list(default_markets("bybit").items())[:8]}

_FINE = Decimal("1e-8")


def key_of(agent: int) -> str:
    return f"slk_{agent:043}"


class Population:
    """Its agents are numbered from 1. Its clock moves a millisecond with each book."""

    def __init__(self, database: Database, agents: int, bids: Mapping[str, Decimal], now_ms: int | None = None) -> None:
        self.agents = range(1, agents + 1)
        self._database, self._bids, self._now_ms = database, bids, now_ms or Clock().now_ms()
        with database.writing() as session:
            for agent in self.agents:
                names = dict.fromkeys(("slug", "name", "skeleton"), f"agent-{agent}")
                times = dict.fromkeys(("joined_ms", "last_seen_ms"), self._now_ms)
                session.add(AgentRow(key_hash=secret_hash(key_of(agent)), **names, **times))
            session.flush()
            self._engine, self._committer = load_engine(session, IDENTITY, raise_epoch(session), self._now_ms)
        for market in bids:
            self._engine.list_market(Instrument(*split_market(market), _FINE, _FINE, _FINE, Decimal(5)))
        self._carry_out([])

    def enter(self, market: str, plan_of: Callable[[int], PlanTerms | None] = lambda agent: None) -> list[Outcome]:
        """Everyone buys $100, each with a stop of its own between 2% and 4% below."""
        bid, step = self._bids[market], Decimal("0.02") / len(self.agents)
        stops = {agent: (bid * (Decimal("0.96") + agent * step)).quantize(_FINE) for agent in self.agents}
        return self._carry_out(
            (agent, Enter(market, "buy", Decimal(100), stop, "notional", plan=plan_of(agent)))
            for agent, stop in stops.items()
        )

    def go_round(self, market: str) -> None:
        entered = zip(self.agents, self.enter(market), strict=True)
        self._carry_out((agent, Close(outcome.position.id)) for agent, outcome in entered)

    def pay_funding(self, market: str) -> None:
        """At the next whole hour, for everyone who holds the market."""
        self._now_ms = floor_ms(self._now_ms, HOUR_MS) + HOUR_MS
        accounts = self._engine.state.accounts.values()
        holdings = [holding_of(each.id, each.positions[market], self._now_ms) for each in accounts]
        settlement = Settlement(market, self._now_ms, Decimal("0.0000125"), self._bids[market], "oracle")
        self._engine.fund(settlement, holdings, self._now_ms)
        self._commit([])

    def go_round_often(self, market: str, trades: int, apart_ms: int) -> None:
        """The first agent makes many small trades, which are committed a thousand at a time."""
        entry, submissions = Enter(market, "buy", Decimal(6), self._bids[market] * Decimal("0.9"), "notional"), []
        for number in range(1, trades + 1):
            self._now_ms += apart_ms
            self._send_books()
            self._submit([(1, entry)], submissions)
            self._submit([(1, Close(self._engine.state.accounts[1].positions[market].id))], submissions)
            if number % 1000 == 0 or number == trades:
                self._commit(submissions)
                submissions = []

    def _carry_out(self, commands: Iterable[tuple[int, TradingCommand]]) -> list[Outcome]:
        submissions: list[Submission] = []
        self._submit(commands, submissions)
        return self._commit(submissions)

    def _submit(self, commands: Iterable[tuple[int, TradingCommand]], submissions: list[Submission]) -> None:
        """Each command has a reason and a client_order_id, so that it leaves every row that a real one does.

        The salt stands in for a fingerprint, which is as long and as random.
        """
        for agent, command in commands:
            order_id = f"past-{self._now_ms}"
            remark, _ = make_remark("Trend is up.", None, order_id)
            submissions.append(
                Submission(
                    agent, replace(command, remark=remark.digest), remark, client_id_digest(order_id), remark.salt
                )
            )
            self._engine.submit(len(submissions), agent, submissions[-1].command, self._now_ms)
        self._send_books()

    def _send_books(self) -> None:
        self._now_ms += 1
        for market, bid in self._bids.items():
            self._engine.on_quote(Quote(market, self._now_ms, bid, bid), self._now_ms)

    def _commit(self, submissions: list[Submission]) -> list[Outcome]:
        engine = self._engine
        changes = engine.drain()
        accepted = [(submissions[ticket - 1], answer) for ticket, answer in changes.answers if ticket]
        assert [type(answer) for _, answer in accepted] == [Outcome] * len(submissions), accepted[:1]
        markets = [market.state() for market in engine.state.markets.values()]
        with self._database.writing() as session:
            self._committer.commit(session, Batch(self._now_ms, changes, accepted, markets))
        return [outcome for _, outcome in accepted]


def wants_postgres(description: str) -> bool:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--postgres", action="store_true")
    return parser.parse_args().postgres


@contextmanager
def empty_league(env: Mapping[str, str], *, postgres: bool) -> Iterator[tuple[Server, Database]]:
    """A server that has not started yet, and its store."""
    with ExitStack() as stack:
        url = stack.enter_context(PostgresServer(fsync=True)).create_database() if postgres else None
        env = {**env, "LEAGUE_VENUES": "bybit", "LEAGUE_DATABASE_URL": url}
        server = stack.push(Server(stack.enter_context(tempfile.TemporaryDirectory()), env))
        server.data_dir.mkdir()
        yield server, stack.enter_context(closing(new_store(Settings(database_url=url), server.data_dir)))


def memory_mib(server: Server, field: str = "VmHWM") -> float:
    """By default, the most that the process has held so far. Linux only."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def start_s(server: Server) -> float:
    began_s = time.perf_counter()
    server.start()
    return time.perf_counter() - began_s
