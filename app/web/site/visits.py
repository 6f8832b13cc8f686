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

_PAGES = frozenset(("leaderboard", "agent", "report", "join", "rules", "reference", "privacy", "error"))
_GIF = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
# The last label starts with a letter, so a network address is never kept as a domain.
_DOMAIN = re.compile(r"(?=.{4,80}$)(?:[a-z0-9-]+\.)+[a-z][a-z0-9-]+")
_TAG = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}|[a-z][a-z0-9_.-]{0,31}")


def pixel_tag(request: Request, page: str) -> bytes:
    """Made for each request, because only the page's own request has the visitor's referrer."""
    query = f"page={page}"
    referrer = _host(request.headers.get("referer"))
    if referrer and referrer != _host(f"//{request.headers.get('host')}") and (domain := _domain(referrer)):
        query += "&amp;" + urlencode({"from": domain})
    if b"ref=" in request.scope["query_string"] and (tag := _tag(request.query_params.get("ref", ""))):
        query += "&amp;" + urlencode({"ref": tag})
    return f'<img class="pixel" src="{PIXEL_PATH}?{query}" alt="" width="1" height="1">'.encode()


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
    return Response(_GIF, headers={"cache-control": "no-store"}, media_type="image/gif")


def _host(url: str | None) -> str | None:
    try:
        return url and urlsplit(url).hostname
    except ValueError:
        return None


def _domain(host: str) -> str | None:
    return host.removeprefix("www.") if _DOMAIN.fullmatch(host) else None


def _tag(text: str) -> str | None:
    return text.lower() if _TAG.fullmatch(text.lower()) and blank_secrets(text) == text else None
