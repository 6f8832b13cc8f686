"""Turning a template into a response, with the headers that every page has."""

from collections.abc import Mapping
from pathlib import Path
from types import CodeType
from typing import Literal

from jinja2 import BytecodeCache, Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from app.runtime.league import League
from app.scoring.cautions import Caution, explain_caution
from app.scoring.flags import Flag, explain
from app.views.notices import current_notice
from app.web.calls import base_url
from app.web.formats import FILTERS
from app.web.site.assets import asset_url
from app.web.site.scales import range_scale
from app.web.site.visits import pixel_tag, with_join_source
from app.web.terms import terms_of

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}
_END = b"</body></html>"


class _Compiled(BytecodeCache):
    """Each league has its own globals, but a template is compiled once a process."""

    def __init__(self) -> None:
        self._code: dict[str, CodeType | None] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._code.get(bucket.key)

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key] = bucket.code


_COMPILED = _Compiled()


class Templates:
    def __init__(self, league: League) -> None:
        self._environment = Environment(
            loader=FileSystemLoader(Path(__file__).parent / "templates"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            bytecode_cache=_COMPILED,
        )
        self._environment.filters.update(FILTERS)
        self._environment.globals.update(
            asset=asset_url,
            range_scale=range_scale,
            rules=league.rules,
            terms=league.singleton(terms_of),
            prices=league.prices,
            venues=league.venues,
            contact=league.settings.contact,
            source_url=league.settings.source_url,
            flag_meanings={flag.value: explain(flag, league.rules.scoring) for flag in Flag}
            | {caution.value: explain_caution(caution, league.rules.cautions) for caution in Caution},
        )

    def render(self, name: str, /, **context: object) -> bytes:
        return self._environment.get_template(name).render(context).encode()


def phase_of(league: League) -> Literal["before", "running", "over"]:
    now_ms, dates = league.clock.now_ms(), league.rules.dates
    return "before" if now_ms < (dates.start_ms or 0) else "over" if dates.is_over(now_ms) else "running"


def draw_page(league: League, request: Request, page: str, /, **context: object) -> bytes:
    """Renders a page up to the tracking pixel, which is the part that is the same for every visitor."""
    return league.singleton(Templates).render(
        f"{page}.html",
        page=page,
        base_url=base_url(league.settings, request.scope),
        phase=phase_of(league),
        notice=current_notice(league),
        # A practice run's pages are under its own address.
        home=request.scope.get("root_path", ""),
        **{"path": request.scope["path"]} | context,
    )


def send_page(
    request: Request, page: str, drawn: bytes, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return HTMLResponse(
        b"".join((with_join_source(request, drawn), pixel_tag(request, page), _END)),
        status,
        {**HEADERS, **(headers or {})},
    )


def show_page(league: League, request: Request, page: str, /, **context: object) -> Response:
    return send_page(request, page, draw_page(league, request, page, **context))
