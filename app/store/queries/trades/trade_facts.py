"""The facts of finished trades: stored ones, and those that are still only in the ledger."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import asdict
from sqlmodel import Session, col, func, select

from app.engine.codec import encode
from app.engine.events import LedgerEntry
from app.engine.orders import Trade, seq_of
from app.engine.times import DAY_MS, MINUTE_MS, NEVER_MS, floor_ms
from app.market.series import Series
from app.review.excursions import FindBars, measured, unbroken_bars
from app.review.facts import SizeChange, TradeFacts, facts_in
from app.store.db.bulk import select_rows
from app.store.ledger import read_entry
from app.store.queries.price_history import load_history
from app.store.queries.trading import decode_trade
from app.store.tables.price_history import PriceDayRow
from app.store.tables.reviews import ReviewRow, TradeFactsRow
from app.store.tables.trading import LedgerRow, TradeRow

_ENTRIES_AT_A_TIME = 2000
# A query costs about as much as reading this many entries.
_WORTH_SKIPPING = 20
_SERIES_KEPT = 100


class _Body(Struct, array_like=True):
    """What `TradeFacts` adds to its trade. `funding` is what the totals hold: the trade's own may be ahead of them."""

    funding: Decimal
    slippage: Decimal
    exposure: float
    fills: list[SizeChange]
    target: float | None
    was_split: bool
    confidence: float | None
    mfe_r: float | None
    mae_r: float | None
    then_reached_target: bool | None


class KeptFacts(NamedTuple):
    facts: TradeFacts
    # How often its bars have been looked for in vain.
    tries: int = 0


_decode_body = msgspec.json.Decoder(_Body).decode


class StoredBars:
    """Finds minute bars in the league's price history, but none that ends after `now_ms`."""

    def __init__(self, session: Session, now_ms: int = NEVER_MS) -> None:
        self._session, self._now_ms = session, floor_ms(now_ms, MINUTE_MS)
        self._spans: dict[str, tuple[int, int]] = {}
        self._loaded: LRUCache[tuple[str, int, int], Series | None] = LRUCache(_SERIES_KEPT)

    def __call__(self, market: str, start_ms: int, end_ms: int) -> Series | None:
        first_ms, last_ms = self._span(market)
        if start_ms < first_ms or min(last_ms + MINUTE_MS, self._now_ms) < end_ms:
            return None
        key = market, floor_ms(start_ms, DAY_MS), floor_ms(max(start_ms, end_ms - 1), DAY_MS) + DAY_MS
        if key not in self._loaded:
            self._loaded[key] = load_history(self._session, [market], *key[1:]).series.get(market)
        return self._loaded[key]

    def _span(self, market: str) -> tuple[int, int]:
        if market not in self._spans:
            query = select(func.min(PriceDayRow.first_ms), func.max(PriceDayRow.last_ms))
            first_ms, last_ms = self._session.exec(query.where(PriceDayRow.market == market)).one()
            self._spans[market] = first_ms or 0, last_ms or 0
        return self._spans[market]


def opening_seq(agent: int, trade_id: str) -> int:
    return seq_of("pos", agent, trade_id) or 0


def facts_body(facts: TradeFacts) -> str:
    """The fills are most of it, and are needed only until the trade has been measured."""
    fields = asdict(facts)
    if facts.mfe_r is not None:
        fields["fills"] = []
    return encode(_Body(funding=fields.pop("trade").funding, **fields)).decode()


def kept_facts(session: Session, agent: int, *conditions: Any, most: int | None = None) -> dict[int, KeptFacts]:
    """By `seq`, the latest to open first."""
    is_same = (col(TradeRow.agent_id) == TradeFactsRow.agent_id) & (col(TradeRow.seq) == TradeFactsRow.seq)
    query = select(TradeFactsRow.seq, TradeFactsRow.tries, TradeFactsRow.body, TradeRow.body).join(TradeRow, is_same)
    query = query.where(TradeFactsRow.agent_id == agent, *conditions).order_by(col(TradeFactsRow.seq).desc())
    found = {}
    for seq, tries, body, trade_body in session.exec(query.limit(most)):
        trade, fields = decode_trade(trade_body), asdict(_decode_body(body))
        uncounted = trade.funding - fields.pop("funding")
        facts = TradeFacts(trade, **fields)
        found[seq] = KeptFacts(facts.funded(-uncounted) if uncounted else facts, tries)
    return found


def ledger_entries(session: Session, agent: int, first: int, last: int) -> Iterator[LedgerEntry]:
    for start in range(first, last + 1, _ENTRIES_AT_A_TIME):
        keys = [(agent, seq) for seq in range(start, min(start + _ENTRIES_AT_A_TIME, last + 1))]
        rows = select_rows(session, LedgerRow, ("agent_id", "seq"), keys, ("seq", "text"))
        yield from (read_entry(text) for _, text in sorted(rows))


def resized_exposures(session: Session, agent: int, trades: Iterable[tuple[int, int, Trade]]) -> Mapping[int, float]:
    """By `seq`, the exposure of those of `all_trades` that had an add or a partial exit."""
    # A trade of three ledger entries in a row is an entry, an exit and its summary.
    if not (spans := [(first, last) for first, last, _ in trades if last > first + 2]):
        return {}
    query = select(TradeFactsRow.seq, TradeFactsRow.exposure).where(TradeFactsRow.agent_id == agent)
    stored = session.exec(query.where(col(TradeFactsRow.exposure).is_not(None)))
    exposures = {seq: exposure for seq, exposure in stored if exposure is not None}
    followed = session.exec(select(ReviewRow.seq).where(ReviewRow.agent_id == agent)).first() or 0
    later = _from_ledger(session, agent, [span for span in spans if span[1] > followed])
    return exposures | {seq: facts.exposure for seq, facts in later.items() if facts.is_resized}


def excursions_of(session: Session, agent: int, trades: Collection[Trade], bars: FindBars) -> dict[str, TradeFacts]:
    """By id, the facts of those trades whose `mfe_r` and `mae_r` are stored or can be measured now."""
    by_seq = {opening_seq(agent, trade.id): trade for trade in trades}
    known = {seq: each.facts for seq, each in kept_facts(session, agent, col(TradeFactsRow.seq).in_(by_seq)).items()}
    unread = [
        (agent, seq)
        for seq, trade in by_seq.items()
        if seq not in known and unbroken_bars(bars, trade.market, trade.opened_ms, trade.closed_ms) is not None
    ]
    if unread:
        spans = select_rows(session, TradeRow, ("agent_id", "seq"), unread, ("seq", "finished_seq"))
        known |= _from_ledger(session, agent, spans)
    wanted = (facts for seq, facts in known.items() if seq in by_seq)
    return {facts.trade.id: measured(facts, bars) if facts.mfe_r is None else facts for facts in wanted}


def _from_ledger(session: Session, agent: int, spans: Iterable[tuple[int, int]]) -> dict[int, TradeFacts]:
    """Each span is a trade's first and last `seq`. Entries that several trades span are read once."""
    merged: list[list[int]] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + _WORTH_SKIPPING:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    entries = (entry for first, last in merged for entry in ledger_entries(session, agent, first, last))
    return {opening_seq(agent, facts.trade.id): facts for facts in facts_in(entries)}
