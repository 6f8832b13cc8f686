"""Turns an action into the engine's command, by the steps that its request would take in a league."""

from decimal import Decimal

from agents_house.strategies.actions import Action, Portfolio
from agents_house.strategies.requests import request_for
from app.contract import commands
from app.contract.inputs import invalid, read_input
from app.contract.trading import AddToPosition, AmendOrder, AmendPosition, ClosePosition, PlaceOrder
from app.engine.commands import Cancel, TradingCommand


def command_for(action: Action, portfolio: Portfolio) -> TradingCommand:
    """Raises `Refusal` where the API would refuse the request's fields."""
    request = request_for(action, portfolio)
    given = [(name, _as_sent(value)) for name, value in request.fields.items()]
    target_id = request.fields.get("position_id") or request.fields.get("order_id") or ""
    match request.operation:
        case "place_order":
            return commands.enter_command(read_input(PlaceOrder, given), action.market)
        case "amend_order":
            return commands.amend_order_command(read_input(AmendOrder, given), target_id)
        case "cancel_order":
            return Cancel(target_id)
        case "add_to_position":
            return commands.add_command(read_input(AddToPosition, given), target_id)
        case "amend_position":
            return commands.amend_command(read_input(AmendPosition, given), target_id)
        case "close_position":
            return commands.close_command(read_input(ClosePosition, given), target_id)
    raise invalid(None, "A backtest keeps no alerts or notes.")


def _as_sent(value: object) -> object:
    if isinstance(value, tuple):
        return [str(each) for each in value]
    return str(value) if isinstance(value, Decimal) else value
