"""Keeps each agent's review totals in step with its ledger.

The stored totals are a checkpoint. A reader adds what has happened since, so a review is always current, and the order
path does no work for it.
"""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace
from sqlmodel import Session, col, func, or_, select, update

from app.engine.codec import encode
from app.engine.events import FundingBooked
from app.engine.times import MINUTE_MS
from app.review.excursions import AFTER_STOP_MS, FindBars, awaits_bars, measured
from app.review.facts import OpenTrade, TradeFacts, follow
from app.review.totals import Totals
from app.store.db.bulk import insert_rows, select_rows
from app.store.idempotency import Remark
from app.store.queries.trades.trade_facts import KeptFacts, facts_body, kept_facts, ledger_entries, opening_seq
from app.store.queries.trades.trade_filter import remarks_of, strategy_of
from app.store.tables.journal import DecisionRow
from app.store.tables.reviews import ReviewRow, TradeFactsRow
from app.store.tables.trading import AccountRow, TradeRow

# Fewer ledger entries than this cost less to read again than a write does.
WORTH_SAVING = 100
# These bound one step, and so the transaction that saves it.
_ENTRIES_IN_A_STEP = 1500
_MEASURED_IN_A_STEP = 500
_MEASURED_FOR_A_READER = 20
# Bars come up to half an hour late, or with a backfill. The last try is 19 days after the trade.
_PAUSES_MS = tuple(5 * MINUTE_MS * 4**tries for tries in range(7))

_decode_totals = msgspec.json.Decoder(Totals).decode
_decode_open_trades = msgspec.json.Decoder(dict[str, OpenTrade]).decode


class ReviewStep:
    """One agent's totals: the checkpoint, and a bounded number of later ledger entries."""

    def __init__(self, session: Session, agent: int, bars: FindBars, now_ms: int, *, for_reader: bool = False) -> None:
        """It measures the new trades, and the stored ones that are due or, for a reader, the latest few."""
        self.agent, self._now_ms = agent, now_ms
        row = session.get(ReviewRow, agent) or ReviewRow(agent_id=agent, version=0, seq=0, open_trades="{}")
        head = session.exec(select(AccountRow.seq).where(AccountRow.agent_id == agent)).first() or 0
        self._version, self._seq = row.version, min(head, row.seq + _ENTRIES_IN_A_STEP)
        self._open_trades = _decode_open_trades(row.open_trades)
        self.totals = _recounted(session, agent) if row.totals is None else _decode_totals(row.totals)
        # The trades that it may change: as they are stored, and as they are now.
        self._stored: dict[int, KeptFacts] = {}
        self._current: dict[int, KeptFacts] = {}
        self._labels: dict[int, str] = {}

        self._follow(session, row.seq + 1)
        is_bars_due = self._measure(session, bars, for_reader)
        self._count(session)
        self.is_behind = self._seq < head or is_bars_due
        self.trades_to_save = len(self._current)
        # How much of this a later reader is spared if it is saved.
        self.work = self._seq - row.seq + (self.totals.every.trades if row.totals is None else 0)

    def save(self, session: Session) -> None:
        """Does nothing if another process has changed the checkpoint since it was read."""
        if (row := _locked(session, self.agent)).version != self._version:
            return
        row.version, row.seq = row.version + 1, self._seq
        row.open_trades, row.totals = encode(self._open_trades).decode(), encode(self.totals).decode()
        rows = []
        for seq, (facts, tries) in self._current.items():
            exposure, due_ms = facts.exposure if facts.is_resized else None, self._due_ms(facts, tries)
            names = facts.trade.market, facts.trade.side, self._labels.get(seq)
            rows.append((self.agent, seq, *names, exposure, due_ms, tries, facts_body(facts)))
        insert_rows(session, TradeFactsRow, rows, replacing=("due_ms", "tries", "body"))

    def _follow(self, session: Session, first: int) -> None:
        for entry in ledger_entries(session, self.agent, first, self._seq):
            if facts := follow(self._open_trades, event := entry.event):
                self._current[opening_seq(self.agent, facts.trade.id)] = KeptFacts(facts)
            elif isinstance(event, FundingBooked) and event.position_id not in self._open_trades:
                if (seq := opening_seq(self.agent, event.position_id)) not in self._current:
                    self._load(kept_facts(session, self.agent, TradeFactsRow.seq == seq))
                if kept := self._current.get(seq):
                    self._current[seq] = KeptFacts(kept.facts.funded(event.amount), kept.tries)

    def _measure(self, session: Session, bars: FindBars, for_reader: bool) -> bool:
        """Returns whether more trades may be due."""
        if for_reader:
            rows = kept_facts(session, self.agent, most=_MEASURED_FOR_A_READER)
        else:
            rows = kept_facts(session, self.agent, col(TradeFactsRow.due_ms) <= self._now_ms, most=_MEASURED_IN_A_STEP)
        self._load(rows)
        for seq, (before, tries) in self._current.items():
            after = measured(before, bars)
            # A reader's look is not one of the scheduled tries.
            self._current[seq] = KeptFacts(after, 0 if after is not before else tries if for_reader else tries + 1)
        return not for_reader and len(rows) == _MEASURED_IN_A_STEP

    def _count(self, session: Session) -> None:
        changed = [
            (self._stored.get(seq), seq, facts)
            for seq, (facts, _) in self._current.items()
            if seq not in self._stored or self._stored[seq].facts is not facts
        ]
        remarks = remarks_of(session, self.agent, [facts.trade for _, _, facts in changed])
        stated = _confidences(session, self.agent, [facts for old, _, facts in changed if old is None], remarks)
        for old, seq, facts in changed:
            self._labels[seq] = label = strategy_of(facts.trade, remarks) or ""
            if old is not None:
                self.totals.count(old.facts, label, -1)
            elif facts.trade.id in stated:
                facts = replace(facts, confidence=stated[facts.trade.id])
                self._current[seq] = self._current[seq]._replace(facts=facts)
            self.totals.count(facts, label)

    def _load(self, rows: dict[int, KeptFacts]) -> None:
        for seq in rows.keys() - self._current.keys():
            self._stored[seq] = self._current[seq] = rows[seq]

    def _due_ms(self, facts: TradeFacts, tries: int) -> int | None:
        if not awaits_bars(facts) or tries > len(_PAUSES_MS):
            return None
        soonest_ms = facts.trade.closed_ms + (0 if facts.mfe_r is None else AFTER_STOP_MS)
        return max(soonest_ms, self._now_ms) + (_PAUSES_MS[tries - 1] if tries else 0)


def agents_to_review(session: Session, now_ms: int) -> list[int]:
    """Those with a trade or many entries after their checkpoint, or with trades that are due a look at the bars."""
    followed = func.coalesce(ReviewRow.seq, 0)
    later_trades = select(TradeRow.seq).where(
        TradeRow.agent_id == AccountRow.agent_id, TradeRow.finished_seq > followed
    )
    is_behind = later_trades.exists() | (col(AccountRow.seq) >= followed + WORTH_SAVING)
    is_uncounted = col(ReviewRow.agent_id).is_not(None) & col(ReviewRow.totals).is_(None)
    behind = select(AccountRow.agent_id).outerjoin(ReviewRow, col(ReviewRow.agent_id) == AccountRow.agent_id)
    due = select(TradeFactsRow.agent_id).where(col(TradeFactsRow.due_ms) <= now_ms).distinct()
    return sorted({*session.exec(behind.where(or_(is_behind, is_uncounted))), *session.exec(due)})


def recount_review(session: Session, agent: int) -> None:
    """Has the totals counted again, because the strategy labels of past trades have changed."""
    row = _locked(session, agent)
    row.version, row.totals = row.version + 1, None
    session.exec(update(TradeFactsRow).where(col(TradeFactsRow.agent_id) == agent).values(strategy=None))


def _locked(session: Session, agent: int) -> ReviewRow:
    """PostgreSQL locks the row that an upsert meets until the commit."""
    insert_rows(session, ReviewRow, [(agent, 0, 0, "{}", None)], replacing=("agent_id",))
    return session.get_one(ReviewRow, agent)


def _recounted(session: Session, agent: int) -> Totals:
    totals, before = Totals(), 2**62
    while rows := kept_facts(session, agent, col(TradeFactsRow.seq) < before, most=_MEASURED_IN_A_STEP):
        remarks, before = remarks_of(session, agent, [each.facts.trade for each in rows.values()]), min(rows)
        for facts, _ in rows.values():
            totals.count(facts, strategy_of(facts.trade, remarks))
    return totals


def _confidences(
    session: Session, agent: int, trades: Collection[TradeFacts], remarks: dict[str | None, Remark]
) -> dict[str, float]:
    """By trade, that of the decision which its entry named: the agent's own, and not logged with hindsight."""
    named = [
        (facts.trade, int(number))
        for facts in trades
        if (remark := remarks.get(facts.trade.remark)) is not None
        and (number := (remark.decision_id or "").removeprefix("dec_")).isdecimal()
        and len(number) <= 15
    ]
    if not named:
        return {}
    columns = ("id", "agent_id", "at_ms", "confidence")
    rows = select_rows(session, DecisionRow, ("id",), [(number,) for _, number in named], columns)
    own = {number: (at_ms, stated) for number, of, at_ms, stated in rows if of == agent and stated is not None}
    # The minute allows for a fill that bears the time of an earlier quote.
    return {
        trade.id: own[number][1]
        for trade, number in named
        if number in own and own[number][0] <= trade.opened_ms + MINUTE_MS
    }
