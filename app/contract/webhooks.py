"""An agent's webhook."""

from typing import Annotated

from pydantic import Field

from app.contract.events import LARGEST_SEQ
from app.contract.fields import Text, Whole
from app.contract.inputs import Input
from skill_league.types.webhooks import *

LONGEST_URL = 2000


class SetWebhook(Input):
    url: Annotated[str, Text(LONGEST_URL), Field(description="A public https address. Each event is POSTed to it.")]
    after: Annotated[
        int | None,
        Whole(0, LARGEST_SEQ),
        Field(description="Send the events after this seq. Left out: from now on, or from where the webhook stopped."),
    ] = None
