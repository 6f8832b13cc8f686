"""The one mapping from a vetted action to a request of the API. A league gets it over HTTP, a backtest as a command."""

from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from agents_house.strategies.actions import Action, Portfolio
from app.engine.money import cash
from app.engine.prices import split_market

Operation = Literal[
    "place_order",
    "amend_order",
    "cancel_order",
    "add_to_position",
    "amend_position",
    "close_position",
    "set_alert",
    "delete_alert",
    "write_note",
]

NO_PARTNER = "It was not sent, because the other entry of its pair is not waiting."


class Request(Struct, frozen=True):
    """`operation` is the name of the client's method, and `fields` are the API's."""

    operation: Operation
    fields: dict[str, Any]


def request_for(action: Action, portfolio: Portfolio) -> Request:
    """An `oco` must be an order's id by now."""
    fields = action.terms
    if action.kind == "note":
        return Request("write_note", {"text": action.reasoning})
    if action.deletes_alert:
        return Request("delete_alert", {"alert_id": action.order_id})
    if action.kind == "cancel":
        return Request("cancel_order", fields)
    venue, symbol = split_market(action.market)
    if action.kind == "alert":
        return Request("set_alert", {"symbol": symbol, "venue": venue, **fields})
    size: Decimal | None = fields.pop("size", None)
    if action.opens or action.order_id is not None:
        fields |= {} if size is None else {"equity_pct": size * 100}
        if action.order_id is not None:
            return Request("amend_order", fields)
        side = "buy" if action.kind == "open_long" else "sell"
        return Request("place_order", {"symbol": symbol, "venue": venue, "side": side, **fields})
    fields["position_id"] = portfolio.held[action.market].id
    if action.kind != "add":
        return Request("close_position" if action.kind == "close" else "amend_position", fields)
    # An add is sized in dollars, never by equity.
    if size is not None:
        fields["notional"] = cash(size * portfolio.equity)
    if "risk_pct" in fields:
        fields["risk"] = cash(fields.pop("risk_pct") * portfolio.equity / 100)
    return Request("add_to_position", fields)
