"""The apps that may ask to sign in: where they may be sent back to, and their registrations."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct
from pydantic import AnyUrl, ValidationError
from sqlmodel import Session, col, delete, select

from app.access.call import Call
from app.access.counters import Rate
from app.access.gate import Gate, OverLimit
from app.access.shared_counts import shared_counts
from app.engine.codec import encode
from app.engine.times import DAY_MS
from app.moderation.text_filter import blank_secrets
from app.runtime.league import League
from app.store.tables.oauth import ClientRow

UNUSED_LIFE_MS = 7 * DAY_MS
# Longer than a refresh token's, so that a client that comes back late can still ask for consent again.
USED_LIFE_MS = 180 * DAY_MS
MOST_UNUSED = 10_000

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_MOST_REDIRECTS = 10
_LONGEST_REDIRECT = 500
_LONGEST_NAME = 80


class BadClient(Exception):
    """The message is a sentence for the client's author."""


class Client(Struct, frozen=True):
    """`name` is the app's own claim."""

    id: str
    name: str
    redirect_uris: list[str]
    auth_method: str = "none"

    def redirect_for(self, asked: str | None) -> str | None:
        """The address to return to, if it is one of the client's. A native app picks its port as it starts."""
        if asked is None:
            return self.redirect_uris[0] if len(self.redirect_uris) == 1 else None
        uri = _read_redirect(asked)
        return uri if uri and _any_loopback_port(uri) in map(_any_loopback_port, self.redirect_uris) else None


def new_client(client_id: str, name: str | None, redirect_uris: Iterable[object], auth_method: str) -> Client:
    """Keeps the addresses that MCP allows, since a desktop app may list a scheme of its own beside them."""
    usable = list(dict.fromkeys(uri for each in redirect_uris if (uri := _read_redirect(str(each)))))
    if not 0 < len(usable) <= _MOST_REDIRECTS:
        raise BadClient(
            f"Give 1 to {_MOST_REDIRECTS} redirect_uris, each https or on localhost, of up to {_LONGEST_REDIRECT} "
            "characters, and with no user name or fragment."
        )
    visible = "".join(filter(str.isprintable, " ".join((name or "").split())))
    return Client(client_id, blank_secrets(visible)[:_LONGEST_NAME] or "An unnamed app", usable, auth_method)


def is_document_address(client_id: str) -> bool:
    """Whether the client is named by its metadata document. Only a league that allows private hosts fetches http."""
    return client_id.startswith(("https://", "http://"))


def is_loopback(redirect_uri: str) -> bool:
    return AnyUrl(redirect_uri).host in _LOOPBACK_HOSTS


async def count_new_client(call: Call) -> None:
    """Registering, and having a document fetched, need no key. So they have a limit of their own."""
    rate, subject = call.league.singleton(_new_clients), call.league.singleton(Gate).payer(call)
    if (usage := await rate.hit(subject)).remaining < 0:
        raise OverLimit(subject, usage, f"One address may introduce {rate.limit} apps in {rate.length_s} s", None)


def add_client(session: Session, client: Client, now_ms: int) -> None:
    """The oldest unused registrations make room, so that a flood neither fills the store nor shuts the door."""
    unused = select(ClientRow.id).where(~col(ClientRow.is_used)).order_by(col(ClientRow.expires_ms).desc())
    session.exec(delete(ClientRow).where(col(ClientRow.id).in_(unused.offset(MOST_UNUSED - 1))))
    body = encode(client).decode()
    session.add(ClientRow(id=client.id, body=body, is_used=False, expires_ms=now_ms + UNUSED_LIFE_MS))


def registered_client(session: Session, client_id: str, now_ms: int) -> Client | None:
    row = session.get(ClientRow, client_id) if client_id.isprintable() else None
    return msgspec.json.decode(row.body, type=Client) if row and now_ms < row.expires_ms else None


def note_use(session: Session, client_id: str, now_ms: int) -> None:
    if (row := session.get(ClientRow, client_id)) is not None:
        row.is_used, row.expires_ms = True, now_ms + USED_LIFE_MS


def _new_clients(league: League) -> Rate:
    return Rate("clients", league.settings.registration_rate, league.singleton(shared_counts))


def _read_redirect(text: str) -> str | None:
    """As a browser reads it, with a host in another script spelt out, so that what is shown is where it leads."""
    try:
        url = AnyUrl(text)
    except ValidationError:
        return None
    is_safe = url.scheme == "https" or (url.scheme == "http" and url.host in _LOOPBACK_HOSTS)
    is_plain = url.username is None and url.password is None and url.fragment is None
    return str(url) if is_safe and is_plain and len(str(url)) <= _LONGEST_REDIRECT else None


def _any_loopback_port(uri: str) -> tuple[object, ...]:
    url = AnyUrl(uri)
    return url.scheme, url.host, None if is_loopback(uri) else url.port, url.path, url.query
