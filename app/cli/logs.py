"""The log: a line of JSON for each event, or readable text. It never holds an address, a key or a password.

Code should not log such things in the first place. Errors of libraries quote them anyway, so each record is cleaned.
"""

import json
import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import SecretStr

from app.cli.options import escaped
from app.engine.times import rfc3339
from app.moderation.text.credentials import BLANK, blank_secrets
from app.settings import Settings, SetupError, read_settings

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 4000
_LONGEST_TRACEBACK = 20_000
# Masking a shorter secret would mask ordinary words too. Inside a URL it is masked anyway.
_SHORTEST_SECRET = 7
# These loggers' INFO lines hold the league's own address, and are not masked.
_ANNOUNCERS = ("app.cli.server", "agents_house.runner.run")

# Any URL could be a webhook's, whose path is often its password.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]{0,31}://\S*[^\s'\",.:;)>\]]")
_IPV4 = re.compile(r"(?<!\d)(?:\d{1,3}\.){3}\d{1,3}(?!\d)")
_HEX_AND_COLONS = re.compile(r"[0-9A-Fa-f:]{3,}")


def start_logging() -> None:
    try:
        settings = read_settings()
    except SetupError:
        # A server has already exited on this error, and the house agents need none of the settings.
        settings = Settings.model_construct()
    handler = logging.StreamHandler()
    handler.setFormatter(formatter_for(settings, on_terminal=sys.stderr.isatty()))
    # Libraries log addresses at lower levels: uvicorn a socket's client, and httpx a webhook's URL.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("app", "agents_house"):
        logging.getLogger(package).setLevel(logging.INFO)
    # Python would otherwise print warnings and uncaught errors without the formatter.
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: log.critical("The process has failed", exc_info=error)
    threading.excepthook = lambda failure: log.error("A thread has failed", exc_info=failure.exc_value)


def formatter_for(settings: Settings, *, on_terminal: bool) -> logging.Formatter:
    chosen = settings.log_format or ("text" if on_terminal else "json")
    return (_Text if chosen == "text" else _Json)(settings)


class _Cleaning(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        secrets = {secret for secret in _secrets_in(settings) if len(secret) >= _SHORTEST_SECRET}
        self._secrets = sorted(secrets, key=len, reverse=True)

    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            # Left to itself, logging would print the arguments as they are.
            message = str(record.msg)
        if record.name not in _ANNOUNCERS or record.levelno != logging.INFO:
            message = self._cleaned(message)
        fields = {
            "time": rfc3339(int(record.created * 1000)),
            "level": record.levelname,
            "logger": record.name,
            "message": message[:_LONGEST_MESSAGE].rstrip(),
        }
        if record.exc_info:
            trace = self._cleaned(self.formatException(record.exc_info))
            if len(trace) > _LONGEST_TRACEBACK:
                trace = f"{trace[: _LONGEST_TRACEBACK // 2]}\n...\n{trace[-_LONGEST_TRACEBACK // 2 :]}"
            fields["traceback"] = trace
        return fields

    def _cleaned(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, BLANK)
        text = _IPV4.sub("[address]", _URL.sub("[url]", text))
        return blank_secrets(_HEX_AND_COLONS.sub(_unless_ipv6, text))


class _Json(_Cleaning):
    def format(self, record: logging.LogRecord) -> str:
        """ASCII only, so that a message cannot inject a line break or a terminal escape."""
        return json.dumps(self.fields(record))


class _Text(_Cleaning):
    def format(self, record: logging.LogRecord) -> str:
        """Continuation lines are indented, so that a message cannot pass for another record."""
        fields = self.fields(record)
        lines = ["{time} {level} {message}".format_map(fields), *fields.get("traceback", "").splitlines()]
        return "\n    ".join(map(escaped, lines))


def _unless_ipv6(found: re.Match[str]) -> str:
    """A time of day has two colons. An address has seven, or two together."""
    run = found[0]
    return "[address]" if "::" in run or run.count(":") >= 7 else run


def _secrets_in(settings: Settings) -> Iterator[str]:
    for _, value in settings:
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
            with suppress(ValueError):
                url = urlsplit(value.get_secret_value())
                yield from (url.password or "", unquote(url.password or ""), *parse_qs(url.query).get("password", ()))
