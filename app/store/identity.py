"""A store's identity: its rulebook and its kind of prices. Neither can be swapped once it has a history."""

import hmac
import secrets

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlmodel import Session

from app.engine.codec import encode
from app.engine.events import PriceKind
from app.engine.rulebook import Rulebook
from app.engine.times import rfc3339
from app.settings import SetupError
from app.store.db.bulk import insert_rows
from app.store.queries.editions import with_earlier_editions
from app.store.tables.league import Fact


class OtherRules(SetupError):
    """The rulebook is neither the store's nor a later edition of it."""


class Prices(Struct, frozen=True, omit_defaults=True):
    """Where a league's prices come from. `label` is the wording on pages and in replies."""

    kind: PriceKind
    label: str
    is_practice: bool = False


LIVE_PRICES = Prices("live", "live prices")


class Identity(Struct, frozen=True):
    rules: Rulebook
    prices: Prices


def read_fact(session: Session, name: str) -> str | None:
    fact = session.get(Fact, name)
    return None if fact is None else fact.value


def write_fact(session: Session, name: str, value: str) -> None:
    session.merge(Fact(name=name, value=value))


def read_identity(session: Session) -> Identity | None:
    text = read_fact(session, "identity")
    return None if text is None else msgspec.json.decode(text, type=Identity)


def store_id(session: Session) -> str:
    """A random name that tells this league's traffic on Redis from another's."""
    return first_written(session, "store_id", secrets.token_hex(8))


def is_usual_secret(session: Session, secret: bytes) -> bool:
    """Whether the store was last opened with this secret. Also records it as the latest."""
    mark = hmac.digest(secret, b"is this the same secret", "sha256").hex()[:16]
    is_usual = first_written(session, "secret_mark", mark) == mark
    write_fact(session, "secret_mark", mark)
    return is_usual


def first_written(session: Session, name: str, value: str) -> str:
    """Inserts the fact if it is absent, and returns the stored value. PostgreSQL locks the row until the commit."""
    insert_rows(session, Fact, [(name, value)], replacing=("name",))
    return session.get_one(Fact, name).value


def claim_identity(session: Session, wanted: Identity, now_ms: int) -> Identity:
    """Checks and stores `wanted`. Returns it with the dates of the first start and the earlier editions."""
    first = replace(wanted, rules=wanted.rules.begun_at(now_ms))
    stored = msgspec.json.decode(first_written(session, "identity", encode(first).decode()), type=Identity)
    check_fits(stored, wanted, now_ms)
    rules = with_earlier_editions(session, stored.rules, _dated_like(stored.rules, wanted.rules, now_ms), now_ms)
    wanted = replace(wanted, rules=rules)
    write_fact(session, "identity", encode(wanted).decode())
    return wanted


def _dated_like(old: Rulebook, new: Rulebook, now_ms: int) -> Rulebook:
    return new.begun_at(old.dates.start_ms or now_ms)


def check_fits(stored: Identity, wanted: Identity, now_ms: int) -> None:
    elsewhere = "Give another --data-dir or LEAGUE_DATABASE_URL."
    if stored.prices != wanted.prices:
        raise SetupError(
            f"This store holds a league on {stored.prices.label}, and cannot also hold one on {wanted.prices.label}: "
            f"demo and live data never share a store. {elsewhere}"
        )
    old, new = stored.rules, _dated_like(stored.rules, wanted.rules, now_ms)
    if old.name != new.name:
        raise OtherRules(
            f"This store runs the rulebook {old.name!r}, not {new.name!r}. To go on with it, give that rulebook as "
            "--rulebook. For a new league, give another --data-dir or LEAGUE_DATABASE_URL."
        )
    if (end_ms := old.dates.end_ms) is not None and end_ms <= now_ms and new.dates != old.dates:
        raise SetupError(f"This contest ended at {rfc3339(end_ms)}, and its dates can no longer change. {elsewhere}")
    same = replace(new, title=old.title, description=old.description, earlier_editions=old.earlier_editions)
    if new.version < old.version:
        raise OtherRules(
            f"This store runs {old.edition}, and {new.edition} is an earlier edition. Give the store's own as "
            f"--rulebook. To go back to the earlier rules, give them a version above {old.version}."
        )
    if same != old and new.version == old.version:
        raise OtherRules(
            f"The rulebook differs from {old.edition}, which this store runs. Each trade names the version that it "
            f"was made under, so give the changed rulebook a version above {old.version}."
        )
    if dropped := old.venues.keys() - new.venues.keys():
        raise SetupError(
            f"The rulebook drops {', '.join(sorted(dropped))}, whose costs this store's markets need. "
            "Keep the venue in the rulebook, and switch it off with LEAGUE_VENUES."
        )
