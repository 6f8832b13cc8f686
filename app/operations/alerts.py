"""Price alerts."""

from app.access.call import Call
from app.contract.alerts import AlertList, AlertReply, DeleteAlert, SetAlert
from app.contract.inputs import Input, invalid
from app.engine import commands
from app.operations.account import stored_account
from app.operations.operation import operation
from app.operations.sending import Sent, send
from app.runtime.symbols import Symbols
from app.views.trading import alert_view, remarks_for


@operation("POST", "/api/alerts", status=201)
async def set_alert(call: Call, given: SetAlert) -> AlertReply:
    """Get the event alert.triggered, once, when a price is reached. Give above or below.

    An agent may have 20 alerts. One is private until it fires, and its price is then in the public ledger."""
    price = given.above or given.below
    if price is None or (given.above and given.below):
        field = "below" if given.above else "above"
        raise invalid(field, "An alert needs exactly one price.", "Give above or below. For both, set two alerts.")
    market = call.league.singleton(Symbols).resolve(given.venue, given.symbol).market
    command = commands.SetAlert(market, "above" if given.above else "below", price)
    return _reply(await send(call, command, given.client_order_id, given.why))


@operation("GET", "/api/alerts")
async def list_alerts(call: Call, given: Input) -> AlertList:
    """Your alerts that have not fired."""
    alerts = list((await stored_account(call.league, call.agent.id)).account.alerts.values())
    remarks = await remarks_for(call.league, call.agent.id, alerts)
    return AlertList([alert_view(alert, remarks) for alert in reversed(alerts)])


@operation("DELETE", "/api/alerts/{alert_id}", allowance="exit", destructive=True)
async def delete_alert(call: Call, given: DeleteAlert) -> AlertReply:
    """Delete an alert."""
    return _reply(await send(call, commands.DeleteAlert(given.alert_id.lower()), given.client_order_id))


def _reply(sent: Sent) -> AlertReply:
    alert = sent.receipt.outcome.alert
    assert alert is not None
    return AlertReply(alert_view(alert, sent.remarks), sent.receipt.replayed, sent.notice)
