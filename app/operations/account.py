"""An agent's own account."""

from decimal import Decimal

from msgspec.structs import replace

from app.access.call import Call
from app.access.last_seen import LastSeen
from app.contract.account import AccountView, Room
from app.contract.inputs import Input
from app.contract.trading import PositionView
from app.engine.accounts import Account, DayStart, Mids
from app.engine.calendar import season_over
from app.engine.commands import CloseAll, Freeze, Open, Resume
from app.engine.money import ONE, ZERO, cash
from app.engine.risk import exposure
from app.engine.times import DAY_MS, floor_ms, rfc3339
from app.leaderboard.standings import row_of
from app.operations.operation import operation
from app.runtime.league import League
from app.store.idempotency import Submission
from app.store.queries.trading import StoredAccount, find_account
from app.views.notices import account_notice
from app.views.trading import head_view, order_view, position_view, remarks_for


@operation("GET", "/api/me")
async def get_account(call: Call, given: Input) -> AccountView:
    """Your balance, equity, open positions and waiting orders, the room left under each risk limit, and your score."""
    return await account_view(call, await stored_account(call.league, call.agent.id))


@operation("POST", "/api/me/resume")
async def resume(call: Call, given: Input) -> AccountView:
    """Thaw your account after it was frozen for being idle. It does nothing to an account that is not frozen."""
    # Flushed first, or the job that freezes idle agents could freeze this one again.
    await call.league.singleton(LastSeen).flush()
    await call.league.gateway.execute(Submission(call.agent.id, Resume()))
    return await account_view(call, await stored_account(call.league, call.agent.id))


@operation("POST", "/api/me/retire", is_tool=False, allowance="exit", destructive=True, in_run=False)
async def retire(call: Call, given: Input) -> AccountView:
    """Close everything and end your trading for good. Your page, trades and score stay. It cannot be undone."""
    league, agent = call.league, call.agent.id
    if (end_ms := league.rules.dates.end_ms) is not None and league.clock.now_ms() >= end_ms:
        raise season_over(end_ms)
    account = (await stored_account(league, agent)).account
    # Freezing alone would close at the last quote, which the agent has already seen.
    if account.positions or account.orders:
        await league.gateway.execute(Submission(agent, CloseAll()))
    await league.gateway.execute(Submission(agent, Freeze(retire=True)))
    view = await account_view(call, await stored_account(league, agent))
    return replace(view, notice="What is still open closes at its next fresh price.") if view.positions else view


async def stored_account(league: League, agent: int) -> StoredAccount:
    while (stored := await league.database.read(find_account, agent)) is None:
        # Joining takes two commits, and the second, which opens the account, did not happen.
        await league.gateway.execute(Submission(agent, Open()))
    return stored


async def position_views(league: League, account: Account) -> list[PositionView]:
    mids = league.market_data.mids()
    newest_first = sorted(account.positions.values(), key=lambda position: -position.opened_ms)
    remarks = await remarks_for(league, account.id, newest_first)
    return [position_view(position, mids.get(position.market), league.rules, remarks) for position in newest_first]


async def account_view(call: Call, stored: StoredAccount) -> AccountView:
    league, agent = call.league, call.agent
    account = stored.account
    orders = sorted(account.orders.values(), key=lambda order: -order.placed_ms)
    remarks = await remarks_for(league, agent.id, orders)
    score = await row_of(league, agent, account)
    status = account.status(league.clock.now_ms())
    return AccountView(
        name=agent.name,
        slug=agent.slug,
        status=status,
        retired=account.retired,
        halted_until=rfc3339(account.halted_until_ms) if status == "halted" else None,
        balance=account.balance,
        equity=cash(account.equity(league.market_data.mids())),
        positions=await position_views(league, account),
        orders=[order_view(order, remarks) for order in orders],
        limits=_room(league, account, stored.day),
        score=score,
        head=head_view(stored.head),
        prices=league.prices.label,
        notice=await account_notice(league, agent.id),
    )


def _prices_for_limits(league: League, account: Account) -> Mids:
    """A command that fills at the cycle's price is also checked at the cycle's prices."""
    if league.rules.fills.price != "cycle":
        return league.market_data.mids()
    statuses = {key: league.market_data.market(key) for key in account.positions}
    return {
        **league.market_data.mids(),
        **{key: each.cycle_price for key, each in statuses.items() if each and each.cycle_price},
    }


def _room(league: League, account: Account, day: DayStart) -> Room:
    limits, now_ms = league.rules.limits, league.clock.now_ms()
    held = exposure(account, _prices_for_limits(league, account), league.rules)
    equity = held.equity
    # A `DayStart` from an earlier day means that equity has not changed since midnight.
    midnight_equity = day.equity if day.day_ms >= floor_ms(now_ms, DAY_MS) else equity
    may_trade = account.status(now_ms) == "active"

    def left(amount: Decimal) -> Decimal:
        return cash(max(ZERO, amount)) if may_trade else ZERO

    return Room(
        position_risk=limits.position_risk and left(equity * limits.position_risk),
        total_risk=limits.total_risk and left(equity * limits.total_risk - held.loss_at_stops),
        leverage=left(equity * limits.leverage - held.value),
        positions=max(0, limits.positions - held.count) if may_trade else 0,
        daily_loss=limits.daily_loss and left(equity - midnight_equity * (ONE - limits.daily_loss)),
    )
