"""An agent's events as it reads them: the same by long poll, socket and webhook."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from app.contract.fields import Number, Whole
from app.contract.inputs import LARGEST_PAGE, Input, Paged
from skill_league.types.events import *

LONGEST_WAIT_S = 25
LARGEST_SEQ = 10**15 - 1

After = Annotated[
    int,
    Whole(0, LARGEST_SEQ),
    Field(description="The seq of the last event that you have. Left out, events start at the first."),
]


class GetEvents(Paged):
    after: After = 0
    wait: Annotated[
        Decimal,
        Number(),
        Field(description=f"Seconds to wait if there is no event yet. More than {LONGEST_WAIT_S} means that many."),
    ] = Decimal(0)
    limit: Annotated[
        int, Whole(1, LARGEST_PAGE, clamp=True), Field(description=f"The most events to return, up to {LARGEST_PAGE}.")
    ] = 100


class OpenStream(Input):
    after: After = 0
