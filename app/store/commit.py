"""Writing a batch of the engine's changes: ledger, accounts, read tables and receipts in one transaction."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import astuple, replace
from sqlmodel import Session

from app.engine import events
from app.engine.commands import CloseAll, Outcome
from app.engine.markets import SavedMarket
from app.engine.money import plain
from app.engine.state import Changes
from app.engine.times import MINUTE_MS
from app.store.db.bulk import insert_rows
from app.store.db.ownership import check_epoch
from app.store.idempotency import Receipt, Submission, receipt_text
from app.store.ledger import GENESIS, Head, seal
from app.store.queries.contest import write_cycle, write_ended
from app.store.queries.gaps import write_debts
from app.store.queries.trading import decode_trade
from app.store.tables.league import MarketRow
from app.store.tables.trading import (
    AccountRow,
    FundingRow,
    HoldingRow,
    LedgerRow,
    OrderRow,
    ReceiptRow,
    RemarkRow,
    TradeRow,
)

_Row = tuple[object, ...]


class Batch(Struct, frozen=True):
    now_ms: int
    changes: Changes
    accepted: Sequence[tuple[Submission, Outcome]] = ()
    markets: Sequence[SavedMarket] = ()
    # Commands that are answered in a later batch, and whose first entries are in this one.
    begun: Sequence[Submission] = ()


class Committer:
    """Appends to each agent's hash chain from the heads that were loaded. Discard it after a failed commit."""

    def __init__(self, epoch: int, heads: dict[int, Head]) -> None:
        self._epoch = epoch
        self._heads = heads

    def commit(self, session: Session, batch: Batch) -> list[Receipt]:
        """Returns a receipt for each accepted command, in their order."""
        check_epoch(session, self._epoch)
        changes = batch.changes
        hashes = {
            (submission.agent, head.seq): head.hash
            for submission, _ in batch.accepted
            for head in [self._head(submission.agent)]
        }
        ledger: list[_Row] = []
        for entry in changes.entries:
            text, digest = seal(entry, self._head(entry.agent).hash)
            self._heads[entry.agent] = Head(entry.seq, digest)
            hashes[entry.agent, entry.seq] = digest
            ledger.append((entry.agent, entry.seq, digest, text))
        insert_rows(session, LedgerRow, ledger)

        accounts = [
            (agent, account.seq, self._heads[agent].hash, _text(account), day.day_ms, day.equity)
            for agent, (account, day) in changes.accounts.items()
        ]
        insert_rows(session, AccountRow, accounts, replacing=("seq", "hash", "state", "day_ms", "day_equity"))
        _write_orders_and_trades(session, changes.entries)
        _write_funding(session, changes)
        markets = [(state.instrument.market, _text(state), batch.now_ms - MINUTE_MS) for state in batch.markets]
        insert_rows(session, MarketRow, markets, replacing=("state",))
        write_debts(session, changes.debts)
        if changes.cycle is not None:
            write_cycle(session, changes.cycle)
        if changes.ended_ms is not None:
            write_ended(session, changes.ended_ms)

        receipts = [
            Receipt(outcome, Head(outcome.seq, hashes[submission.agent, outcome.seq]), submission.fingerprint)
            for submission, outcome in batch.accepted
        ]
        _write_submissions(session, [submission for submission, _ in batch.accepted], receipts, changes.entries)
        _write_closing_remarks(session, [*batch.begun, *(submission for submission, _ in batch.accepted)])
        return receipts

    def _head(self, agent: int) -> Head:
        return self._heads.get(agent, GENESIS)


def _write_orders_and_trades(session: Session, entries: list[events.LedgerEntry]) -> None:
    orders: dict[str, _Row] = {}
    trades: list[_Row] = []
    for entry in entries:
        match event := entry.event:
            case (
                events.OrderFilled()
                | events.OrderWaiting()
                | events.OrderCancelled()
                | events.OrderSplit()
                | events.OrderAmended()
            ):
                order = event.order
                orders[order.id] = (entry.agent, _seq(order.id), order.status, _text(order))
            case events.TradeFinished(trade=trade):
                times = (trade.opened_ms, trade.closed_ms)
                trades.append((entry.agent, _seq(trade.id), entry.seq, *times, trade.pnl, trade.risk, _text(trade)))
    insert_rows(session, OrderRow, list(orders.values()), replacing=("status", "body"))
    insert_rows(session, TradeRow, trades)


def _write_funding(session: Session, changes: Changes) -> None:
    holdings = [(h.market, h.to_ms, h.position_id, h.agent, h.from_ms, h.qty) for h in changes.holdings]
    insert_rows(session, HoldingRow, holdings)
    fundings: list[_Row] = []
    for entry in changes.entries:
        if isinstance(event := entry.event, events.FundingBooked):
            fundings.append((event.market, event.settled_ms, entry.agent))
            position = changes.accounts[entry.agent][0].positions.get(event.market)
            if position is None or position.id != event.position_id:
                _add_late_funding(session, entry, event)
    insert_rows(session, FundingRow, fundings)


def _add_late_funding(session: Session, entry: events.LedgerEntry, event: events.FundingBooked) -> None:
    row = session.get_one(TradeRow, (entry.agent, _seq(event.position_id)))
    if row.finished_seq > entry.seq:
        return
    trade = decode_trade(row.body)
    pnl = trade.pnl - event.amount
    row.pnl = plain(pnl)
    row.body = _text(replace(trade, pnl=pnl, funding=trade.funding + event.amount, r=pnl / trade.risk))


def _write_submissions(
    session: Session, submissions: list[Submission], receipts: list[Receipt], entries: list[events.LedgerEntry]
) -> None:
    by_seq = {(entry.agent, entry.seq): entry for entry in entries}
    remarks: list[_Row] = []
    kept: list[_Row] = []
    for submission, receipt in zip(submissions, receipts, strict=True):
        if submission.command.dry_run:
            continue
        if submission.remark is not None and not isinstance(submission.command, CloseAll):
            remarks.append((submission.agent, *astuple(submission.remark)))
        if submission.id_digest is not None:
            kept.append((submission.agent, submission.id_digest, receipt_text(receipt, submission.agent, by_seq)))
    insert_rows(session, RemarkRow, remarks)
    insert_rows(session, ReceiptRow, kept)


def _write_closing_remarks(session: Session, submissions: list[Submission]) -> None:
    """Closing everything can take several batches. Its text is written with the first, and may be there already."""
    closings = (each for each in submissions if isinstance(each.command, CloseAll) and not each.command.dry_run)
    remarks = {(each.agent, *astuple(each.remark)) for each in closings if each.remark is not None}
    insert_rows(session, RemarkRow, list(remarks), replacing=("salt",))


def _seq(identifier: str) -> int:
    return int(identifier.rpartition("_")[2])


def _text(value: object) -> str:
    # Only the league reads these back, so decimals skip the plain format, which would cost a call each.
    return encode(value).decode()
