"""The checks behind `league doctor`."""

import asyncio
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from app.cli.checkup.capture import Capture
from app.cli.checkup.finding import Finding
from app.cli.checkup.storage import check_backups, check_database, check_folder, check_redis, check_secret
from app.cli.checkup.venues import check_venues
from app.clock import Clock
from app.rulebooks import RulebookError, load_rulebook
from app.settings import Settings, SetupError, read_settings
from app.store.identity import LIVE_PRICES, Identity, check_fits
from app.web.operator.sessions import check_password_hash

_PASSWORDS = re.compile(r"://[^:/]*:(.+)@|[?&]\w*password=([^&]+)")


def examine(data_dir: Path, rulebook: str | None, soak_s: float, capture: Capture | None) -> Iterator[Finding]:
    """Runs the checks. Passwords are masked in every finding, because a driver's error may quote a URL."""
    values = [value for name, value in os.environ.items() if name.upper().startswith("LEAGUE_")]
    written = {before_host or in_query for value in values for before_host, in_query in _PASSWORDS.findall(value)}
    passwords = sorted(written | set(map(unquote, written)), key=len, reverse=True)
    for finding in _findings(data_dir, rulebook, soak_s, capture):
        text = finding.text
        for password in passwords:
            text = text.replace(password, "***")
        yield replace(finding, text=" ".join(text.split()))


def _findings(data_dir: Path, rulebook: str | None, soak_s: float, capture: Capture | None) -> Iterator[Finding]:
    yield from _misspelt_settings()
    try:
        settings = read_settings()
    except SetupError as error:
        yield from (Finding("FAULT", "settings", line) for line in str(error).splitlines())
        return
    yield from _check_settings(settings)
    yield check_folder(data_dir)
    yield check_secret(settings, data_dir)
    finding, stored = check_database(settings, data_dir)
    yield finding
    yield check_redis(settings)
    yield check_backups(settings)
    rulebook = rulebook or settings.rulebook
    try:
        running = None if stored is None else stored.rules
        rules = running if running is not None and rulebook is None else load_rulebook(rulebook or "open", running)
        if stored is not None:
            check_fits(stored, Identity(rules, stored.prices), Clock().now_ms())
    except (RulebookError, SetupError) as error:
        yield Finding("FAULT", "rulebook", str(error))
        return
    yield Finding("ok", "rulebook", rules.edition)
    if stored is None or stored.prices == LIVE_PRICES:
        yield from asyncio.run(check_venues(settings, rules, soak_s, capture))
    else:
        yield Finding("note", "venues", f"Not checked, because this store is a demo on {stored.prices.label}.")


def _misspelt_settings() -> Iterator[Finding]:
    known = [name.upper() for name in Settings.model_fields]
    for name in sorted(os.environ):
        prefix, _, word = name.upper().partition("_")
        if prefix == "LEAGUE" and word not in known and (near := get_close_matches(word, known, 1, 0.75)):
            yield Finding("note", "settings", f"{name} is not a setting. Did you mean LEAGUE_{near[0]}?")


def _check_settings(settings: Settings) -> Iterator[Finding]:
    yield Finding("ok", "settings", "Every value can be read.")
    proxies = settings.trusted_proxies
    if any(network.prefixlen == 0 for network in proxies):
        text = (
            "LEAGUE_TRUSTED_PROXIES trusts every address, so any caller can dodge its limits. List only your proxies."
        )
        yield Finding("FAULT", "settings", text)
    if not proxies and (settings.public_url or "").startswith("https:"):
        text = "Behind a TLS proxy, set LEAGUE_TRUSTED_PROXIES, or all callers share the proxy's address and limits."
        yield Finding("note", "settings", text)
    if proxies and settings.public_url is None:
        yield Finding("note", "settings", "Set LEAGUE_PUBLIC_URL, or links made behind the proxy will start with http.")
    if settings.contact is None:
        yield Finding("note", "settings", "Set LEAGUE_CONTACT before going public, so that people can reach you.")
    if settings.alert_url is None:
        yield Finding("note", "settings", "Set LEAGUE_ALERT_URL, or nothing will tell you when the league needs you.")
    if settings.webhook_allow_private:
        text = "LEAGUE_WEBHOOK_ALLOW_PRIVATE lets any agent make the server call your network. Unset it in public."
        yield Finding("note", "settings", text)
    if settings.operator_password_hash is not None:
        try:
            check_password_hash(settings.operator_password_hash.get_secret_value())
        except SetupError as error:
            yield Finding("FAULT", "settings", str(error))
