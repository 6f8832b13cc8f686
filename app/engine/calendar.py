"""Rules that depend on the time: a contest's start and end, the end of a cycle, and an exchange's hours."""

from app.engine.commands import Command, Enter
from app.engine.cycles import next_chance
from app.engine.fills import CYCLE_CHANNEL, taker_fill
from app.engine.markets import Market
from app.engine.prices import Quote
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Rulebook
from app.engine.times import floor_ms, rfc3339
from app.engine.transaction import AccountTransaction


def check_time(command: Command, rules: Rulebook, now_ms: int) -> None:
    start_ms, end_ms = rules.dates.start_ms, rules.dates.end_ms
    if end_ms is not None and now_ms >= end_ms:
        raise season_over(end_ms)
    if start_ms is not None and now_ms < start_ms and isinstance(command, Enter):
        raise Refusal(Code.NOT_STARTED, f"This contest starts at {rfc3339(start_ms)}, and takes no entries until then.")
    if command.cycle_ms is not None and command.cycle_ms != floor_ms(now_ms, rules.cycle_ms):
        raise Refusal(
            Code.CYCLE_OVER,
            f"That snapshot's prices held until {rfc3339(command.cycle_ms + rules.cycle_ms)}. Nothing changed.",
            field="snapshot_id",
            hint="Get this cycle's snapshot, and decide again.",
        )


def season_over(end_ms: int) -> Refusal:
    return Refusal(Code.SEASON_OVER, f"This contest ended at {rfc3339(end_ms)}. Nothing trades any more.")


def market_closed(market: Market, reopens_ms: int, rules: Rulebook) -> Refusal:
    return Refusal(
        Code.MARKET_CLOSED,
        f"The exchange of {market.instrument.symbol} is closed until {rfc3339(reopens_ms)}. Nothing changed.",
        hint=next_chance(market, reopens_ms, rules.cycle_ms) if rules.fills.price == "cycle" else None,
    )


def close_out(txn: AccountTransaction, market: Market, last_ms: int) -> None:
    """At a contest's end, cancels the account's orders and closes its position at the market's last price."""
    if (position := txn.leave_market(market.key, "ended", last_ms)) is None:
        return
    quote = market.quote
    assert quote is not None
    if txn.rules.fills.price == "cycle":
        mid = txn.mids[market.key]
        quote = Quote(market.key, last_ms, mid, mid, CYCLE_CHANNEL)
    costs = market.trade_costs(position)
    fill = taker_fill(-position.sign, position.qty, quote, costs, max(last_ms, position.sized_ms))
    txn.fill_exit(position, position.qty, fill, "ended")
