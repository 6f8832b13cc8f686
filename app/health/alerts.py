"""Sending a message to LEAGUE_ALERT_URL, in one form that Slack, Discord and ntfy all take."""

import asyncio
import html
import logging
from collections import deque

import httpx

from app.backoff import Backoff
from app.engine.rulebook import Rulebook
from app.runtime.league import League
from app.settings import Settings
from skill_league.addresses import http_options

log = logging.getLogger(__name__)

# Discord takes 2,000 characters, and ntfy 4,096 bytes.
_LONGEST_BYTES = 1900
_TIMEOUT_S = 10
_MOST_WAITING = 20
_BACKOFF = Backoff(5, 300)
# ntfy would show the JSON itself. These make it show one field, and the others ignore them.
_NTFY_HEADERS = {"X-Template": "yes", "X-Message": "{{.content}}"}


class AlertFailed(Exception):
    """Its message never holds the address, which is a password."""

    def __init__(self, message: str, *, is_final: bool = False) -> None:
        super().__init__(message)
        self.is_final = is_final


def send_alert(settings: Settings, rules: Rulebook, text: str) -> None:
    """Blocks until the message is accepted, or raises `AlertFailed`."""
    assert settings.alert_url is not None
    url, name = settings.alert_url.get_secret_value(), settings.public_url or rules.title
    message = f"Skill League, {name}\n{text}".encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")
    # A venue's words can be in it, and must not mention a whole channel: `text` is Slack's, and the rest Discord's.
    body = {"text": html.escape(message, quote=False), "content": message, "allowed_mentions": {"parse": []}}
    try:
        with httpx.stream(
            "POST", url, json=body, headers=_NTFY_HEADERS, timeout=_TIMEOUT_S, **http_options(url)
        ) as reply:
            status = reply.status_code
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise AlertFailed(f"LEAGUE_ALERT_URL could not be reached ({type(error).__name__}).") from None
    if not httpx.codes.is_success(status):
        may_pass = httpx.codes.is_server_error(status) or status in (408, 429)
        raise AlertFailed(f"LEAGUE_ALERT_URL answered HTTP {status}.", is_final=not may_pass)


class Alerts:
    """Sends messages in their order, and keeps trying one that may yet pass. They do not outlive the process."""

    def __init__(self, league: League) -> None:
        # Why the latest attempt failed.
        self.failure: str | None = None
        self._league = league
        self._waiting: deque[str] = deque(maxlen=_MOST_WAITING)
        self._has_news = asyncio.Event()

    def post(self, text: str) -> None:
        if self._league.settings.alert_url is not None:
            self._waiting.append(text)
            self._has_news.set()

    async def deliver(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            while self._waiting:
                await self._send(self._waiting.popleft())

    async def _send(self, text: str) -> None:
        pause_s = 0.0
        while True:
            try:
                await asyncio.to_thread(send_alert, self._league.settings, self._league.rules, text)
            except AlertFailed as error:
                self.failure = str(error)
                log.warning("An alert was not delivered: %s", error)
                if error.is_final:
                    return
                await asyncio.sleep(pause_s := _BACKOFF.next_pause_s(pause_s))
            else:
                self.failure = None
                return
