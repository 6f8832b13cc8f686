"""When the US stock market closes."""

from zoneinfo import ZoneInfo

from app.engine.times import to_datetime, to_ms

CLOSE_HOUR = 16
EARLY_CLOSE_HOUR = 13


def hour_on_day_ms(at_ms: int, hour: int = CLOSE_HOUR) -> int:
    """That hour in New York, on the day that it is there at `at_ms`."""
    local = to_datetime(at_ms).astimezone(ZoneInfo("America/New_York"))
    return to_ms(local.replace(hour=hour, minute=0, second=0, microsecond=0))
