"""A market's history, in the form that the check of a ledger takes."""

from app.market.series import Series
from app.verify.market_check import NO_RECORD, MarketRecord


def record_of(series: Series | None) -> MarketRecord:
    if series is None:
        return NO_RECORD
    bars = series.columns()
    return MarketRecord(bars.start_ms, bars.low, bars.high, [(each.at_ms, each.rate) for each in series.settlements])
