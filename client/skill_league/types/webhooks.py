"""An agent's webhook."""

from msgspec import Struct

from skill_league.types.common import Time


class WebhookView(Struct, frozen=True):
    """The next event to go is the one after `delivered_seq`. With no webhook, `url` is null."""

    url: str | None = None
    secret: str | None = None
    active: bool = False
    delivered_seq: int | None = None
    failures: int = 0
    last_error: str | None = None
    next_attempt_at: Time | None = None
    notice: str | None = None
