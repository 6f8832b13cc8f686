"""Logs the decisions of the demo's past and, in a contest, stores the snapshots that they were made on."""

from decimal import Decimal

from agents_house.strategies.actions import Action
from app.contract.snapshot import MINUTE_BARS
from app.engine.prices import split_market
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.history import History
from app.market.snapshot import SIGNAL_BARS, SnapshotBuilder
from app.store.db.database import Database
from app.store.idempotency import short_digest
from app.store.queries.journal import add_decision
from app.store.queries.snapshots import StoredSnapshot, save_snapshot, snapshot_rows
from app.store.tables.journal import DecisionRow

# More would slow the first start.
_LOGGED_MS = 4 * DAY_MS


class PastDecisions:
    def __init__(self, database: Database, rules: Rulebook, history: History) -> None:
        self._database, self._rules, self._history = database, rules, history
        self._snapshot_ids: dict[int, str] = {}

    def log(self, agent: int, action: Action, at_ms: int) -> str | None:
        """Returns the decision's id, unless it is too old to be logged. A start that was cut short may repeat it."""
        if at_ms < self._history.end_ms - _LOGGED_MS:
            return None
        decision = DecisionRow(
            agent_id=agent,
            # Just before its command, which the playback sends as the minute before ends.
            at_ms=at_ms - 1,
            id_digest=short_digest(f"demo:{at_ms}:{action.kind}:{action.market}".encode()),
            action=f"{action.kind.replace('_', ' ')} {split_market(action.market)[1]}",
            reasoning=action.reasoning,
            strategy=action.strategy,
            snapshot_id=self._snapshot_id(at_ms) if self._rules.is_contest else None,
        )
        with self._database.writing() as session:
            return f"dec_{add_decision(session, decision, None).id}"

    def _snapshot_id(self, at_ms: int) -> str:
        cycle_ms = floor_ms(at_ms, self._rules.cycle_ms)
        if cycle_ms not in self._snapshot_ids:
            self._snapshot_ids[cycle_ms] = self._store_snapshot(cycle_ms)
        return self._snapshot_ids[cycle_ms]

    def _store_snapshot(self, at_ms: int) -> str:
        builder, packed, prices = SnapshotBuilder(at_ms), {}, dict[str, Decimal]()
        for market, series in self._history.series.items():
            minutes = series.between(at_ms - MINUTE_BARS * MINUTE_MS, at_ms)
            hours = series.between(floor_ms(at_ms, HOUR_MS) - SIGNAL_BARS * HOUR_MS, at_ms).resampled(HOUR_MS)
            packed[market] = builder.add(market, {"1m": minutes.bars(), "1h": hours.bars()})
            if not self._rules.is_context(market) and (opening := series.between(at_ms, at_ms + MINUTE_MS).bars()):
                prices[market] = opening[0].open
        if self._rules.fills.price == "cycle":
            builder.show_cycle_prices(prices, at_ms)
        snapshot = builder.finish(self._history.label)
        with self._database.writing() as session:
            save_snapshot(session, snapshot_rows(StoredSnapshot(at_ms, snapshot), packed), None)
        return snapshot.id
