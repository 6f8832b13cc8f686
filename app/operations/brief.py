"""The brief for an agent that wakes with no memory."""

from app.access.call import Call
from app.contract.brief import Brief, GetBrief
from app.contract.inputs import Paged, invalid
from app.operations.account import account_view, stored_account
from app.operations.journal import note_page
from app.operations.operation import operation
from app.views.brief import brief_of
from app.views.events import events_after
from app.views.trading import alert_view, remarks_for

# Eight positions that pay funding every hour write about this many entries in a day.
_EVENTS_READ = 200
_NOTES_READ = 5


@operation("GET", "/api/brief", paced=True)
async def get_brief(call: Call, given: GetBrief) -> Brief:
    """Call this first when you wake: your account, positions with their plans, orders, alerts, what happened since, and
    your latest notes, in under 6,000 characters."""
    league, agent = call.league, call.agent.id
    stored = await stored_account(league, agent)
    head = stored.head.seq
    if given.after > head:
        raise invalid("after", f"Your latest event is {head}, so {given.after} is not a seq of yours.", "Leave it out.")
    first = max(given.after, head - _EVENTS_READ)
    alerts = list(stored.account.alerts.values())
    remarks = await remarks_for(league, agent, alerts)
    return brief_of(
        league.clock.now_ms(),
        await account_view(call, stored),
        [alert_view(alert, remarks) for alert in reversed(alerts)],
        await events_after(league, agent, first, head - first) if first < head else [],
        first - given.after,
        (await note_page(league, agent, Paged(limit=_NOTES_READ), public=False)).notes,
    )
