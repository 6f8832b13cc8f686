"""Reading the ledger's times."""

from datetime import UTC, datetime, timedelta

from app.verify.faults import Fault, shown

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def epoch_ms(time: str) -> int:
    try:
        return (datetime.fromisoformat(time) - _EPOCH) // timedelta(milliseconds=1)
    except (ValueError, TypeError):
        raise Fault(f"'{shown(time)}' is not an RFC 3339 time") from None
