import json
from decimal import Decimal

import pytest

from app.engine import events
from app.engine.codec import encode
from app.store.idempotency import Remark
from app.views.events import event_view

MIDNIGHT_MS = 1_767_225_600_000
MIDNIGHT = "2026-01-01T00:00:00.000Z"
POSITION = {"position_id": "pos_1_2", "venue": "hyperliquid", "symbol": "kPEPE"}
FUNDING = events.FundingBooked(
    position_id="pos_1_2",
    market="hyperliquid:kPEPE",
    settled_ms=MIDNIGHT_MS,
    qty=Decimal("-1E+3"),
    price=Decimal("0.010"),
    price_basis="oracle",
    rate=Decimal("1E-7"),
    amount=Decimal("-1E-6"),
)


@pytest.mark.parametrize(
    ("event", "name", "data"),
    [
        (
            FUNDING,
            "funding.booked",
            POSITION
            | {"settled_at": MIDNIGHT, "qty": "-1000", "price": "0.01", "rate": "0.0000001", "amount": "-0.000001"},
        ),
        (
            events.PositionAmended("pos_1_2", "hyperliquid:kPEPE", Decimal(1), None, "digest"),
            "position.amended",
            POSITION
            | {"stop": "1", "target": None, "unwatched": None, "breakeven": False}
            | {"targets": [], "target_fractions": [], "target_qtys": []}
            | dict.fromkeys(("breakeven_at", "trail_pct", "trail_from", "max_hold"))
            | {"client_order_id": "a", "why": None, "why_withheld": True},
        ),
        (
            events.AccountHalted(Decimal(1800), Decimal(2000), MIDNIGHT_MS),
            "account.halted",
            {"equity": "1800", "midnight_equity": "2000", "halted_until": MIDNIGHT},
        ),
        (events.AccountBust(Decimal("-0.50")), "account.bust", {"equity": "-0.5"}),
        (events.AccountFrozen(), "account.frozen", {}),
        (events.AccountResumed(), "account.resumed", {}),
    ],
)
def test_the_rarer_events(event, name, data):
    remarks = {"digest": Remark("digest", "", "See example.com", "link", client_order_id="a")}
    view = event_view(events.LedgerEntry(1, 9, MIDNIGHT_MS, event), remarks)
    assert json.loads(encode(view)) == {"seq": 9, "type": name, "at": MIDNIGHT, "data": data}
