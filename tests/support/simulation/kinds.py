"""Each way to break the simulated stage. A fault takes a `random.Random` and returns when it is over.

Each waits until there is something for it to break, and has prices cross stops meanwhile and come back.
"""

import asyncio
from asyncio import sleep

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from tests.support.faults.prices import VENUES

PLANTED_ERROR = "a simulated error in the engine"


async def crash(stage, chance, is_clean=False):
    await stage.stop(crash=not is_clean)
    await _cross_during(stage, chance, chance.choice((0, 1, 2, 5, 20)))
    await stage.start()


async def restart(stage, chance):
    await crash(stage, chance, is_clean=True)


async def stay_down_for_minutes(stage, chance, span_ms=None):
    await stage.stop()
    stage.exchange.skip_unwatched(span_ms or chance.randrange(2, 45) * MINUTE_MS, stage.spikes(how_many=10))
    await stage.start()


async def stay_down_for_hours(stage, chance):
    await stay_down_for_minutes(stage, chance, chance.randrange(HOUR_MS, DAY_MS, MINUTE_MS))


async def stay_down_for_days(stage, chance):
    """Longer than the 5,000 minutes of which Hyperliquid keeps bars."""
    stage.exchange.begin_gap(["hyperliquid"], is_lost=True)
    await stay_down_for_minutes(stage, chance, chance.randrange(5100, 6000) * MINUTE_MS)


async def fail_commit(stage, chance, stored=False):
    """The commit is usually that of the stops which have just filled."""
    await stage.until_trading()
    stage.exchange.begin_gap()
    stage.server.database.fail_commits(chance.choice((1, 1, 2)), stored=stored)
    stage.cross_stops()
    await sleep(3)


async def lose_commit_reply(stage, chance):
    await fail_commit(stage, chance, stored=True)


async def fill_disk(stage, chance):
    await stage.until_trading()
    stage.exchange.begin_gap()
    stage.server.is_disk_full = True
    await _cross_during(stage, chance, chance.choice((3, 3, 3, 10, 30)))
    stage.server.is_disk_full = False


async def close_socket(stage, chance, venue=None):
    venue = await _lose_sight_of(stage, venue or chance.choice(VENUES))
    stage.exchange.drop(venue)
    stage.cross_stops([venue])


async def close_socket_twice(stage, chance):
    """The second gap comes when the first has used up most of a minute's weight."""
    venue = chance.choice(VENUES)
    await close_socket(stage, chance, venue)
    await sleep(chance.uniform(1, 8))
    await close_socket(stage, chance, venue)


async def refuse_sockets(stage, chance):
    venue = await _lose_sight_of(stage, chance.choice(VENUES))
    stage.exchange.refuse(venue)
    await _cross_during(stage, chance, chance.uniform(1, 10), [venue])
    stage.exchange.refuse(venue, None)


async def freeze_socket(stage, chance):
    venue = await _lose_sight_of(stage, chance.choice(VENUES))
    stage.exchange.freeze(venue)
    await _cross_during(stage, chance, 12, [venue])


async def lag_socket(stage, chance):
    venue = chance.choice(VENUES)
    await stage.until(lambda: stage.exchange.has_socket(venue))
    stage.exchange.lag_s[venue] = chance.randint(1, 3)
    await _cross_during(stage, chance, chance.uniform(3, 10), [venue])
    stage.exchange.lag_s[venue] = 0


async def silence_market(stage, chance):
    """For over 10 s, since a shorter silence cannot be told from a quiet market."""
    venue = await _lose_sight_of(stage, chance.choice(VENUES))
    spikes = stage.spikes([venue])
    for key in spikes:
        stage.exchange.silence(*key.split(":"))
    await _cross_during(stage, chance, chance.uniform(11, 20), spikes=spikes)
    for key in spikes:
        stage.exchange.silence(*key.split(":"), False)


async def fail_rest(stage, chance, status=None, for_s=None):
    """The socket is back at once, and the bars of its gap cannot be had."""
    venue = await _lose_sight_of(stage, chance.choice(VENUES))
    stage.exchange.fail_rest(venue, status or chance.choice((500, 502, 503)), "Unavailable.")
    await close_socket(stage, chance, venue)
    await sleep(for_s or chance.uniform(2, 10))
    if for_s:
        # Some trades end at a later crossing, before the bars of the first have come.
        await _cross_during(stage, chance, 20, spikes=stage.spikes([venue], 10))
    stage.exchange.answer_with(venue, None)


async def fail_rest_for_long(stage, chance):
    """Longer than accounts wait, so they trade again with their bars still owed."""
    await fail_rest(stage, chance, for_s=310)


async def answer_429(stage, chance):
    await fail_rest(stage, chance, status=429)


async def step_clock_ahead(stage, chance, sign=1):
    await stage.until_trading()
    stage.server.machine.error_ms = sign * chance.choice((5000, 2 * MINUTE_MS, 3 * DAY_MS, 20 * DAY_MS))
    await _cross_during(stage, chance, chance.choice((2, 2, 4, 10, 35)))
    stage.server.machine.error_ms = 0


async def step_clock_back(stage, chance):
    await step_clock_ahead(stage, chance, sign=-1)


async def set_account_aside(stage, chance):
    def fail(transaction):
        raise ArithmeticError(PLANTED_ERROR)

    await stage.until_trading()
    writer = stage.server.league.gateway
    stage.exchange.begin_gap()
    account = writer.engine.state.accounts[chance.choice(writer.engine.exposed_agents())]
    writer.engine.state.step(account.id, fail)
    writer.wake()
    await _cross_during(stage, chance, 4, spikes={key: chance.choice((1, -1)) for key in sorted(account.positions)[:3]})


async def read_candles_greedily(stage, chance):
    venue = await _lose_sight_of(stage, "hyperliquid")
    asked = {"venue": venue, "interval": chance.choice(("1m", "5m", "1h")), "limit": 20}
    symbols = [key.split(":")[1] for key in stage.spikes([venue], 20)]
    reading = asyncio.gather(*(stage.get("/api/candles", symbol=symbol, **asked) for symbol in symbols))
    await close_socket(stage, chance, venue)
    for reply in filter(None, await reading):
        assert reply.status_code in (200, 429, 503), reply.text


async def _lose_sight_of(stage, venue):
    await stage.until(lambda: stage.exchange.has_socket(venue))
    stage.exchange.begin_gap([venue])
    return venue


async def _cross_during(stage, chance, seconds, venues=VENUES, spikes=None):
    before_s = chance.randint(0, int(seconds))
    await sleep(before_s)
    stage.cross_stops(venues, spikes)
    await sleep(seconds - before_s)


# A part's faults follow one another, and overlap those of the other parts. The numbers say how often each is drawn.
FAULTS = {
    "process": {crash: 45, restart: 10, stay_down_for_minutes: 6, stay_down_for_hours: 1, stay_down_for_days: 0.4},
    "store": {fail_commit: 50, lose_commit_reply: 50, fill_disk: 30},
    "socket": {close_socket: 90, close_socket_twice: 40, refuse_sockets: 40, freeze_socket: 40},
    "lag": {lag_socket: 90},
    "market": {silence_market: 90},
    "rest": {fail_rest: 70, answer_429: 50, fail_rest_for_long: 2},
    "clock": {step_clock_ahead: 60, step_clock_back: 60},
    "engine": {set_account_aside: 25},
    "reader": {read_candles_greedily: 15},
}
