"""Loads the engine from the store: at start-up, after a failed commit, and for the demo's history."""

from sqlmodel import Session

from app.engine.commands import Open
from app.engine.engine import Engine
from app.store.commit import Committer
from app.store.db.ownership import reclaim_epoch
from app.store.identity import Identity
from app.store.queries.agents import agents_without_account
from app.store.queries.contest import ended_at, latest_cycle
from app.store.queries.gaps import all_debts
from app.store.queries.trading import all_accounts, all_markets

# The ticket of a command whose answer nobody waits for.
NO_TICKET = 0


def load_engine(session: Session, identity: Identity, epoch: int, now_ms: int) -> tuple[Engine, Committer]:
    """Call it in a writing transaction. Checking the epoch also ends any commit whose outcome was unknown."""
    reclaim_epoch(session, epoch)
    engine = Engine(identity.rules, identity.prices.kind, is_practice=identity.prices.is_practice)
    for state in all_markets(session):
        engine.restore_market(state)
    engine.state.cycle, engine.state.has_ended = latest_cycle(session), ended_at(session) is not None
    heads = {}
    for stored in all_accounts(session):
        engine.state.restore(stored.account, stored.day)
        heads[stored.account.id] = stored.head
    for market, debts in all_debts(session).items():
        engine.restore_debts(market, debts)
    for agent in agents_without_account(session):
        engine.submit(NO_TICKET, agent, Open(), now_ms)
    return engine, Committer(epoch, heads)
