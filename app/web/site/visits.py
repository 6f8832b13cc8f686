"""The tracking pixel that counts page views. Its URL carries the page, the referrer and the `ref` tag."""

import re
from base64 import b64decode
from urllib.parse import urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from app.jobs.visits import Visits
from app.moderation.text_filter import blank_secrets
from app.runtime.league import League
from app.store.queries.visits import Aspect

PIXEL_PATH = "/visit.gif"

_AGENT_PAGES = ("agent", "trade", "decisions", "decision", "compare")
_PAGES = frozenset(("leaderboard", *_AGENT_PAGES, "report", "join", "rules", "reference", "privacy", "error"))
_ARRIVAL_KEPT_S = 1800
_LONGEST_SOURCE = 64
_GIF = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
# The last label starts with a letter, so a network address is never kept as a domain.
_DOMAIN = re.compile(r"(?=.{4,80}$)(?:[a-z0-9-]+\.)+[a-z][a-z0-9-]+")
_TAG = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}|[a-z][a-z0-9_.-]{0,31}")


def pixel_tag(request: Request, page: str) -> bytes:
    """Made for each request, because only the page's own request has the visitor's referrer."""
    query = f"page={page}"
    # A reload sends the first visit's referrer again, and asks for no stored copy.
    if request.headers.get("cache-control") not in ("max-age=0", "no-cache"):
        query += "".join(f"&amp;{urlencode([pair])}" for pair in _arrival(request).items())
    return f'<img class="pixel" src="{PIXEL_PATH}?{query}" alt="" width="1" height="1">'.encode()


def join_source(request: Request) -> str | None:
    """`ref:TAG` or `from:DOMAIN`, for a visitor who has just arrived or has followed a link of `with_join_source`."""
    kind, _, value = request.query_params.get("via", "").partition(":")
    arrival = _arrival(request) | ({kind: value} if kind in ("ref", "from") else {})
    if tag := _tag(arrival.get("ref", "")):
        return f"ref:{tag}"
    return f"from:{domain}"[:_LONGEST_SOURCE] if (domain := _domain(arrival.get("from", ""))) else None


def with_join_source(request: Request, drawn: bytes) -> bytes:
    """Puts the source in the links and the form that lead to /join, so that a join counts for it with no cookie."""
    if not (request.scope["query_string"] or "referer" in request.headers) or not (source := join_source(request)):
        return drawn
    return drawn.replace(b'="/join"', f'="/join?{urlencode({"via": source})}"'.encode())


def _arrival(request: Request) -> dict[str, str]:
    """The domain that sent the visitor, as `from`, and the link's tag, as `ref`, where there are any."""
    arrival = {}
    referrer = _host(request.headers.get("referer"))
    if referrer and referrer != _host(f"//{request.headers.get('host')}") and (domain := _domain(referrer)):
        arrival["from"] = domain
    if b"ref=" in request.scope["query_string"] and (tag := _tag(request.query_params.get("ref", ""))):
        arrival["ref"] = tag
    return arrival


async def count_visit(league: League, request: Request) -> Response:
    given = request.query_params
    if (page := given.get("page")) in _PAGES and request.method == "GET":
        device = "phone" if "Mobi" in request.headers.get("user-agent", "") else "desktop"
        visit: dict[Aspect, str] = {"page": page, "device": device}
        if domain := _domain(given.get("from", "")):
            visit["referrer"] = domain
        if tag := _tag(given.get("ref", "")):
            visit["ref"] = tag
        league.singleton(Visits).count(visit)
    # The browser keeps an arrival's image for a while, so that Back does not count the arrival again.
    keep = f"private, max-age={_ARRIVAL_KEPT_S}" if "from" in given or "ref" in given else "no-store"
    return Response(_GIF, headers={"cache-control": keep}, media_type="image/gif")


def _host(url: str | None) -> str | None:
    try:
        return url and urlsplit(url).hostname
    except ValueError:
        return None


def _domain(host: str) -> str | None:
    return host.removeprefix("www.") if _DOMAIN.fullmatch(host) else None


def _tag(text: str) -> str | None:
    return text.lower() if _TAG.fullmatch(text.lower()) and blank_secrets(text) == text else None
