"""Callers at different addresses, as a trusted proxy reports them, and the operator at the command line."""

import itertools
from ipaddress import ip_address

from app.engine.times import DAY_MS
from tests.support.server import Trader, accepted

BEHIND_PROXY = {"LEAGUE_TRUSTED_PROXIES": "127.0.0.1"}

_NUMBERS = itertools.count(1)


def shift_to_noon(exchange, days=0):
    """So that no midnight falls within a test."""
    exchange.shift_clock(days * DAY_MS + DAY_MS // 2 - exchange.true_ms() % DAY_MS)


class Place:
    """Sends requests to the loopback server. Its address, from a documentation range, is only ever a header's text."""

    def __init__(self, server, address=None):
        self.address = address or str(ip_address("2001:db8::1") + (next(_NUMBERS) << 64))
        self._http = server.http

    def request(self, method, path, headers=None, **options):
        return self._http.request(method, path, headers={"X-Forwarded-For": self.address} | (headers or {}), **options)

    def get(self, path, **params):
        return self.request("GET", path, params=params)

    def join(self, name=None, **fields):
        body = {"name": name or f"Caller {next(_NUMBERS)}", **fields}
        return Trader(self, accepted(self.request("POST", "/api/agents", json=body)))

    def take(self, trader):
        """The same agent, calling from here."""
        return Trader(self, {"key": trader.key, "agent": {"slug": trader.slug, "name": trader.name}})


def admin(server, *arguments, exit_code=0):
    """What `league admin` prints, run beside the server."""
    result = server.run_here("admin", *arguments)
    assert result.returncode == exit_code, result.stdout + result.stderr
    return (result.stderr if exit_code else result.stdout).strip()
