"""Setting and deleting price alerts. Neither is in the ledger: only an alert that fires is."""

from app.engine.commands import DeleteAlert, SetAlert
from app.engine.markets import Market
from app.engine.money import plain
from app.engine.orders import Alert
from app.engine.refusal import Code, Refusal, invalid
from app.engine.risk import retired
from app.engine.transaction import AccountTransaction

MOST_ALERTS = 20


def set_alert(txn: AccountTransaction, command: SetAlert, market: Market) -> Alert:
    account, symbol = txn.account, market.instrument.symbol
    if account.retired:
        raise retired()
    if account.bust or account.frozen:
        code = Code.BUST if account.bust else Code.FROZEN
        raise Refusal(code, f"This account is {code.value}, and keeps no alerts.")
    if len(account.alerts) >= MOST_ALERTS:
        raise invalid(command.when, f"You have {MOST_ALERTS} alerts, which is the most.", "Delete one first.")
    if market.quote is None:
        raise Refusal(Code.STALE_PRICE, f"{symbol} has had no price yet. Nothing changed.", retry_after_s=2)
    number, mid = account.alerts_set + 1, (market.quote.bid + market.quote.ask) / 2
    alert = Alert(f"alert_{account.id}_{number}", market.key, command.when, command.price, txn.now_ms, command.remark)
    if (mid - alert.price) * alert.sign >= 0:
        raise invalid(
            command.when,
            f"{symbol} is at {plain(mid)}, so it is at or {command.when} {plain(alert.price)} already.",
            f"a price {command.when} {plain(mid)}",
        )
    txn.put_alert(alert, number)
    return alert


def delete_alert(txn: AccountTransaction, command: DeleteAlert) -> Alert:
    if (alert := txn.account.alerts.get(command.alert_id)) is None:
        hint = "It may have fired. GET /api/alerts, or the list_alerts tool, has those that still wait."
        raise Refusal(Code.NOT_FOUND, "You have no such alert.", hint=hint)
    txn.drop_alerts([alert])
    return alert
