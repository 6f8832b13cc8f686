"""/healthz says whether the process is alive, /readyz whether it can trade, and /statusz whether it needs a person."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from app.engine.codec import encode
from app.engine.times import rfc3339
from app.health.watch import Watch, lasting
from app.operations.markets import venue_views
from app.runtime.league import League
from app.store.db.batched_lookup import BatchedLookup
from app.store.db.database import StoreError
from app.store.queries.contest import latest_cycle
from app.store.queries.gaps import latest_gaps

_GAPS_SHOWN = 5


def health_routes(league: League) -> list[BaseRoute]:
    # These routes have no rate limit, so concurrent callers share one query.
    recent_gaps = BatchedLookup(league.database.read, lambda session, _: {None: latest_gaps(session, _GAPS_SHOWN)})
    cycles = BatchedLookup(league.database.read, lambda session, _: {None: latest_cycle(session)})

    async def healthz(request: Request) -> Response:
        return _json(200, {"alive": True, "prices": league.prices.label})

    async def readyz(request: Request) -> Response:
        venues = venue_views(league)
        reasons = [cause] if (cause := league.gateway.why_closed()) else []
        if league.market_data.writes_are_failing():
            reasons.append("a commit failed, and writes have yet to succeed steadily: check the database and its disk")
        if league.market_data.clock_is_slow():
            reasons.append("the clock is slow: a venue's messages are stamped in the future, so entries are refused")
        is_running = not league.rules.dates.is_over(league.clock.now_ms())
        # A closed exchange is not a failure, but it does not excuse another venue that should be trading.
        if is_running and not any(venue.tradable for venue in venues):
            failing = [venue for venue in venues if not venue.closed]
            reasons += [f"{venue.venue}: {venue.trouble or 'no market has a fresh book'}" for venue in failing]
        try:
            gaps = await recent_gaps.get(None) or []
            if is_running and league.rules.fills.price == "cycle" and await cycles.get(None) is None:
                reasons.append("the first cycle's prices have yet to be fixed")
        except StoreError:
            gaps = []
            reasons.append("the database did not answer")
        state = {
            "ready": not reasons,
            "reasons": reasons,
            "prices": league.prices.label,
            "venues": venues,
            "gaps": [
                {"market": gap.market, "from": rfc3339(gap.from_ms), "to": rfc3339(gap.to_ms), "reason": gap.reason}
                for gap in gaps
            ],
        }
        return _json(503 if reasons else 200, state)

    return [Route("/healthz", healthz), Route("/readyz", readyz)]


def status_route(league: League) -> BaseRoute:
    """For the processes that serve requests, which are the ones that watch."""

    async def statusz(request: Request) -> Response:
        status = league.singleton(Watch).status
        troubles = {each.subject: each for each in lasting(status)}
        since_ms = min((status.troubles[subject].since_ms for subject in troubles), default=None)
        state = {
            "ok": not troubles,
            "reasons": [f"{each.subject}: {each.text}" for each in troubles.values()],
            "since": since_ms and rfc3339(since_ms),
        }
        return _json(503 if troubles else 200, state)

    return Route("/statusz", statusz)


def _json(status: int, value: object) -> Response:
    headers = {"cache-control": "no-store"} | ({"retry-after": "2"} if status == 503 else {})
    return Response(encode(value), status, headers, media_type="application/json")
