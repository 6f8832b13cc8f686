"""Which web pages may call MCP and OAuth. With no cookie, the only danger is a page that reaches a private league."""

from urllib.parse import urlsplit

from app.contract.errors import Unreadable
from app.webhooks.targets import literal_address

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_PREFLIGHT_S = 7200


def check_origin(origin: str, base_url: str, *, is_public: bool) -> None:
    if not _is_allowed(origin, urlsplit(base_url).hostname, is_public=is_public):
        raise Unreadable(
            403,
            "A page at this Origin may not call this MCP server, because it could be a case of DNS rebinding.",
            "Send no Origin header. If this is the league's own name, its operator must set LEAGUE_PUBLIC_URL.",
        )


def _is_allowed(origin: str, own_host: str | None, *, is_public: bool) -> bool:
    try:
        page = urlsplit(origin)
    except ValueError:
        return False
    # Desktop clients send origins of their own schemes, which no web page can claim.
    if page.scheme not in ("http", "https") or page.hostname in _LOOPBACK_HOSTS:
        return True
    if page.hostname == own_host:
        # Without a public URL this is only the Host header, which a rebinding page sets to its own name.
        return is_public or literal_address(own_host or "") is not None
    # A rebinding page must be plain http, because the league has no certificate for its name.
    return page.scheme == "https"


def cors_headers(origin: str, *, is_public: bool) -> dict[str, str]:
    """For an allowed origin. Only pages on the caller's own machine may read the replies of a private league."""
    if not origin or not (is_public or urlsplit(origin).hostname in _LOOPBACK_HOSTS):
        return {}
    return {"access-control-allow-origin": "*", "access-control-expose-headers": "*"}


PREFLIGHT_HEADERS = {
    "access-control-allow-methods": "POST",
    # The wildcard does not cover Authorization.
    "access-control-allow-headers": "authorization, *",
    "access-control-max-age": str(_PREFLIGHT_S),
}
