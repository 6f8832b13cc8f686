"""Signing in to the operator's page, reading it, and posting its forms."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import parse_qsl

from jinja2 import Environment, PackageLoader, StrictUndefined
from limits import parse
from msgspec.structs import replace
from slowapi import Limiter
from slowapi.errors import RateLimitExceeded
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from app.access.keys import address_hmac, secret_hash
from app.admin.reports import health_report
from app.contract.errors import Unreadable, status_of
from app.engine.refusal import Refusal
from app.engine.times import SECOND_MS
from app.health.checks import take_readings
from app.health.watch import Watch
from app.runtime.league import League
from app.store.db.database import StoreError
from app.store.queries.operator.sessions import find_session
from app.store.tables.operator import OperatorSessionRow
from app.version import release_version
from app.web.bodies import read_body
from app.web.calls import base_url, client_address, is_from_another_site
from app.web.operator.dashboard import DAYS, Place, read_dashboard
from app.web.operator.forms import carry_out_once, outcome_of, sign_out
from app.web.operator.sessions import SESSION_MS, Sessions, TooManyLogins
from app.web.site.page_counts import PAGE_COUNTS_URI

log = logging.getLogger(__name__)

PATH = "/operator"
LOGIN_RATE = "10/10 minutes"
_COOKIE = "league_operator"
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
        session, row = await self._session(request)
        if session is None:
            return _login_page(request)
        return await self._dashboard(request, session, outcome_of(row, session, request.query_params.get("done")))

    async def _log_in(self, request: Request) -> Response:
        form = await self._form(request)
        if not await self._sessions.is_password(form.get("password", "")):
            log.warning("A wrong password was given at the operator's page")
            return _login_page(request, "That is not the password.", 403)
        response = RedirectResponse(PATH + Place.of(request.query_params).query(), 303)
        self._set_cookie(request, response, self._sessions.begin(self._league.clock.now_ms()), SESSION_MS // SECOND_MS)
        return response

    async def _log_out(self, request: Request) -> Response:
        session, _ = await self._signed_form(request)
        await self._league.database.write(sign_out, session)
        response = RedirectResponse(PATH, 303)
        self._set_cookie(request, response, "", 0)
        return response

    async def _act(self, request: Request) -> Response:
        """Answers with a redirect, so that a reload asks for the outcome and posts nothing."""
        session, form = await self._signed_form(request)
        try:
            form_id = await self._league.database.write(carry_out_once, self._league, session, form)
        except Refusal as refusal:
            message = f"{refusal.message} {refusal.hint or ''}"
            return await self._dashboard(request, session, message, status_of(refusal), form)
        if form["act"] == "erase":
            await asyncio.to_thread(self._league.database.empty_log)
        log.info("The operator's page carried out: %s", form["act"])
        return RedirectResponse(PATH + Place.of(request.query_params).query(done=form_id), 303)

    async def _dashboard(
        self, request: Request, session: str, message: str, status: int = 200, refused: Mapping[str, str] | None = None
    ) -> Response:
        league, place = self._league, Place.of(request.query_params)
        shown = await league.database.read(read_dashboard, league.clock.now_ms(), place)
        if place.agent and shown["agent"] is None and not message:
            message, status = "There is no such agent.", 404
        watched = league.singleton(Watch).status
        health = health_report(replace(watched, readings=await take_readings(league)))
        token = self._sessions.form_token(session)
        return _render(
            request,
            "dashboard.html",
            status,
            message=message,
            token=token,
            refused=refused or {},
            health=health,
            **shown,
        )

    async def _session(self, request: Request) -> tuple[str | None, OperatorSessionRow | None]:
        """The request's session, if it has one that is still good, and what the store holds of it."""
        session = request.cookies.get(_COOKIE, "")
        if not self._sessions.is_valid(session, self._league.clock.now_ms()):
            return None, None
        row = await self._league.database.read(find_session, secret_hash(session))
        return (None, None) if row is not None and row.signed_out else (session, row)

    async def _form(self, request: Request) -> dict[str, str]:
        if is_from_another_site(self._league.settings, request.scope):
            raise Unreadable(403, "That form came from another site, so nothing was done.")
        return dict(parse_qsl((await read_body(request.scope, request.receive)).decode(errors="replace")))

    async def _signed_form(self, request: Request) -> tuple[str, dict[str, str]]:
        form, (session, _) = await self._form(request), await self._session(request)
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


def _guarded(endpoint: Endpoint) -> Endpoint:
    async def answer(request: Request) -> Response:
        try:
            response = await endpoint(request)
        except (RateLimitExceeded, TooManyLogins):
            response = _login_page(request, "There have been too many attempts. Try again in a few minutes.", 429)
            response.headers["retry-after"] = str(parse(LOGIN_RATE).get_expiry())
        except Refusal as refusal:
            response = _login_page(request, refusal.message, status_of(refusal))
        except StoreError:
            response = _login_page(request, "The database did not answer. Reload the page in a moment.", 503)
        response.headers.update(_HEADERS)
        return response

    return answer


def _login_page(request: Request, message: str = "", status: int = 200) -> Response:
    return _render(request, "login.html", status, message=message)


def _render(request: Request, template: str, status: int, **values: object) -> Response:
    shared = {"path": PATH, "place": Place.of(request.query_params), "failed": status != 200, "days": DAYS}
    return HTMLResponse(_TEMPLATES.get_template(template).render(values | shared, release=release_version()), status)
