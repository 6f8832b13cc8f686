"""What the league's price history covers."""

from app.access.call import Call
from app.contract.inputs import Input
from app.contract.markets import HistoryList, HistorySpan
from app.engine.times import rfc3339
from app.operations.operation import operation
from app.store.queries.price_history import history_coverage


@operation("GET", "/api/history", keyed=False, is_tool=False, paced=True, in_run=False)
async def get_history(call: Call, given: Input) -> HistoryList:
    """The spans for which the league has one-minute bars, for practice and for candles."""
    return HistoryList(
        [
            HistorySpan(
                run.instrument.venue,
                run.instrument.symbol,
                rfc3339(run.first_ms),
                rfc3339(run.end_ms),
                run.bars,
                run.missing_minutes,
                run.label,
            )
            for run in await call.league.database.read(history_coverage)
        ]
    )
