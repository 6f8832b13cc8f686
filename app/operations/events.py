"""An agent's events, by long poll."""

from app.access.call import Call
from app.access.connection_limits import long_polls
from app.concurrency import loop_time
from app.contract.events import LONGEST_WAIT_S, EventList, GetEvents
from app.operations.operation import operation
from app.operations.perform import confirm
from app.runtime.ledger_waiter import LedgerWaiter
from app.views.events import events_after


@operation("GET", "/api/events")
async def get_events(call: Call, given: GetEvents) -> EventList:
    """What has happened to your account, oldest first: fills, stops, finished trades, funding, halts. Pass the
    reply's last_seq as `after` next time, and you miss nothing. With `wait`, it answers as soon as there is news."""
    league, agent = call.league, call.agent.id
    cursor = given.position()
    after = given.after if cursor is None else cursor
    has_events = await league.singleton(LedgerWaiter).reached(agent, after) > after
    if not has_events and given.wait:
        has_events = await _wait_for_events(call, after, min(float(given.wait), LONGEST_WAIT_S))
    found = await events_after(league, agent, after, given.limit + 1) if has_events else []
    events = found[: given.limit]
    last_seq = events[-1].seq if events else after
    return EventList(events, str(last_seq) if len(found) > given.limit else None, last_seq)


async def _wait_for_events(call: Call, after: int, wait_s: float) -> bool:
    league = call.league
    deadline_s = loop_time() + wait_s
    with league.singleton(long_polls).held_by(call):
        while (left_s := deadline_s - loop_time()) > 0 and not league.closing.is_set():
            if await league.singleton(LedgerWaiter).pause(call.agent.id, after, left_s):
                # The key may have been replaced during the wait.
                await confirm(call)
                return True
    return False
