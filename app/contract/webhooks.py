"""An agent's webhook."""

from typing import Annotated

from msgspec import Struct
from pydantic import Field

from app.contract.events import LARGEST_SEQ
from app.contract.fields import Text, Whole
from app.contract.inputs import Input
from app.contract.replies import Time

LONGEST_URL = 2000


class SetWebhook(Input):
    url: Annotated[str, Text(LONGEST_URL), Field(description="A public https address. Each event is POSTed to it.")]
    after: Annotated[
        int | None,
        Whole(0, LARGEST_SEQ),
        Field(description="Send the events after this seq. Left out: from now on, or from where the webhook stopped."),
    ] = None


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
