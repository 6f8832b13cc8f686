from msgspec.structs import replace

from app.market.snapshot import SnapshotBuilder, detail_of
from app.signals.periods import STANDARD


def build_snapshot(at_ms, markets, *, interval="1h", periods=STANDARD, **finishing):
    """A whole snapshot with its details, from each market's bars by interval."""
    builder = SnapshotBuilder(at_ms, interval, periods)
    details = [detail_of(market, builder.add(market, markets[market])) for market in sorted(markets)]
    return replace(builder.finish(**finishing), details=tuple(details))
