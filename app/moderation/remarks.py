"""Filters a command's free text into the `Remark` that is stored."""

import secrets

from msgspec.structs import replace

from app.engine.codec import encode
from app.moderation.text_filter import blank_secrets, screen
from app.store.idempotency import Remark, short_digest

_CAUSES = {"secret": "a secret, which was blanked before anything was stored", "link": "a link", "abuse": "abuse"}


def make_remark(
    why: str | None, strategy: str | None, client_order_id: str | None = None, decision_id: str | None = None
) -> tuple[Remark | None, str | None]:
    """The remark, if there is any text, and a notice for the sender if the filter held any of it back."""
    if why is None and strategy is None and client_order_id is None and decision_id is None:
        return None, None
    notices: list[str] = []
    withheld = None
    if why is not None:
        screened = screen(why)
        why, withheld = screened.text, screened.withheld
        if withheld is not None:
            notices.append(withheld_notice("why", withheld))
    strategy = _label("strategy", strategy, notices)
    decision_id = _label("decision_id", decision_id, notices)
    remark = Remark("", "", why, withheld, strategy, client_order_id and blank_secrets(client_order_id), decision_id)
    return salted(remark, secrets.token_hex(16)), " ".join(notices) or None


def salted(remark: Remark, salt: str) -> Remark:
    texts = (remark.why, remark.strategy, remark.client_order_id, remark.decision_id)
    return replace(remark, digest=short_digest(salt.encode() + encode(texts)), salt=salt)


def withheld_notice(field: str, cause: str) -> str:
    return f"Your {field} is withheld from the public, because it holds {_CAUSES[cause]}."


def _label(field: str, text: str | None, notices: list[str]) -> str | None:
    if text is not None and (cause := screen(text).withheld) is not None:
        notices.append(withheld_notice(field, cause))
        return None
    return text
