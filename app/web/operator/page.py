"""Signing in to the operator's page, reading it, and posting its forms."""

import logging
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from jinja2 import Environment, PackageLoader, StrictUndefined
from limits import parse
from slowapi import Limiter
from slowapi.errors import RateLimitExceeded
from sqlmodel import Session
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from app.access.keys import address_hmac
from app.admin import reports
from app.contract.errors import Unreadable, status_of
from app.engine.refusal import Refusal
from app.engine.times import SECOND_MS
from app.runtime.league import League
from app.store.db.database import StoreError
from app.store.queries.agents import agent_row_named
from app.web.bodies import read_body
from app.web.calls import base_url, client_address, is_from_another_site
from app.web.operator.forms import carry_out
from app.web.operator.sessions import SESSION_MS, Sessions, TooManyLogins
from app.web.site.page_counts import PAGE_COUNTS_URI

log = logging.getLogger(__name__)

PATH = "/operator"
LOGIN_RATE = "10/10 minutes"
_COOKIE = "league_operator"
_ROWS = 50
_DAYS = 30
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; font-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-robots-tag": "noindex",
}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)

Endpoint = Callable[[Request], Awaitable[Response]]


class OperatorPage:
    def __init__(self, league: League, sessions: Sessions) -> None:
        self._league = league
        self._sessions = sessions

    def routes(self) -> list[BaseRoute]:
        limiter = Limiter(self._caller, storage_uri=PAGE_COUNTS_URI, key_style="endpoint")
        return [
            Route(PATH, _guarded(self._show)),
            Route(PATH, _guarded(self._act), methods=["POST"]),
            Route(f"{PATH}/login", _guarded(limiter.limit(LOGIN_RATE)(self._log_in)), methods=["POST"]),
            Route(f"{PATH}/login", RedirectResponse(PATH, 303)),
            Route(f"{PATH}/logout", _guarded(self._log_out), methods=["POST"]),
        ]

    async def _show(self, request: Request) -> Response:
        session = self._session(request)
        return _login_page() if session is None else await self._dashboard(request, session)

    async def _log_in(self, request: Request) -> Response:
        form = await self._form(request)
        if not await self._sessions.is_password(form.get("password", "")):
            log.warning("A wrong password was given at the operator's page")
            return _login_page("That is not the password.", 403)
        response = RedirectResponse(PATH, 303)
        self._set_cookie(request, response, self._sessions.begin(self._league.clock.now_ms()), SESSION_MS // SECOND_MS)
        return response

    async def _log_out(self, request: Request) -> Response:
        await self._signed_form(request)
        response = RedirectResponse(PATH, 303)
        self._set_cookie(request, response, "", 0)
        return response

    async def _act(self, request: Request) -> Response:
        session, form = await self._signed_form(request)
        try:
            done = await self._league.database.write(carry_out, self._league, form)
        except Refusal as refusal:
            notice = f"{refusal.message} {refusal.hint or ''}"
            return await self._dashboard(request, session, notice, status_of(refusal))
        log.info("The operator's page carried out: %s", form["act"])
        return await self._dashboard(request, session, done)

    async def _dashboard(self, request: Request, session: str, notice: str = "", status: int = 200) -> Response:
        query = {name: request.query_params.get(name, "").replace("\0", "") for name in ("agent", "search")}
        shown = await self._league.database.read(_read_dashboard, self._league.clock.now_ms(), **query)
        token, search = self._sessions.form_token(session), query["search"]
        return _render("dashboard.html", status, notice=notice, token=token, search=search, days=_DAYS, **shown)

    def _session(self, request: Request) -> str | None:
        session = request.cookies.get(_COOKIE, "")
        return session if self._sessions.is_valid(session, self._league.clock.now_ms()) else None

    async def _form(self, request: Request) -> dict[str, str]:
        if is_from_another_site(self._league.settings, request.scope):
            raise Unreadable(403, "That form came from another site, so nothing was done.")
        return dict(parse_qsl((await read_body(request.scope, request.receive)).decode(errors="replace")))

    async def _signed_form(self, request: Request) -> tuple[str, dict[str, str]]:
        form, session = await self._form(request), self._session(request)
        if session is None or not self._sessions.is_form_token(session, form.get("token", "")):
            raise Unreadable(403, "Your session has ended, so nothing was done. Sign in again.")
        return session, form

    def _set_cookie(self, request: Request, response: Response, session: str, age_s: int) -> None:
        addresses = (base_url(self._league.settings, request.scope), request.headers.get("origin", ""))
        secure = any(address.startswith("https:") for address in addresses)
        response.set_cookie(_COOKIE, session, age_s, path=PATH, secure=secure, httponly=True, samesite="strict")

    def _caller(self, request: Request) -> str:
        """A digest, because slowapi logs whom it refuses."""
        return address_hmac(self._league.secret, client_address(request.scope, self._league.settings))


def _read_dashboard(session: Session, now_ms: int, agent: str, search: str) -> dict[str, object]:
    if agent and (row := agent_row_named(session, agent)) is not None:
        texts, notes = reports.texts_report(session, row.slug, _ROWS), reports.notes_report(session, row.slug, _ROWS)
        return {"agent": row, "texts": texts, "notes": notes}
    return {
        "agent": None,
        "agents": reports.agents_report(session, search, _ROWS),
        "blocks": reports.blocks_report(session, now_ms, _ROWS),
        "notes": reports.notes_report(session, None, _ROWS),
        "joins": reports.joining_reports(session, now_ms, _DAYS),
        "visits": reports.visits_report(session, now_ms, _DAYS),
    }


def _guarded(endpoint: Endpoint) -> Endpoint:
    async def answer(request: Request) -> Response:
        try:
            response = await endpoint(request)
        except (RateLimitExceeded, TooManyLogins):
            response = _login_page("There have been too many attempts. Try again in a few minutes.", 429)
            response.headers["retry-after"] = str(parse(LOGIN_RATE).get_expiry())
        except Refusal as refusal:
            response = _login_page(refusal.message, status_of(refusal))
        except StoreError:
            response = _login_page("The database did not answer. Reload the page in a moment.", 503)
        response.headers.update(_HEADERS)
        return response

    return answer


def _login_page(notice: str = "", status: int = 200) -> Response:
    return _render("login.html", status, notice=notice)


def _render(template: str, status: int, **values: object) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values, path=PATH, failed=status != 200), status)
