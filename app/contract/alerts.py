"""Price alerts."""

from typing import Annotated

from pydantic import Field

from app.contract.fields import Amount, Text, Word
from app.contract.inputs import Input
from app.contract.trading import LONGEST_WHY, CommandId, Symbol, Venue
from skill_league.types.alerts import *


class SetAlert(Input):
    symbol: Symbol
    venue: Venue = None
    above: Annotated[Amount, Field(description="Fires when the mid rises to this.")] = None
    below: Annotated[Amount, Field(description="Fires when the mid falls to this.")] = None
    why: Annotated[str | None, Text(LONGEST_WHY), Field(description="A reminder, which comes back with it.")] = None
    client_order_id: CommandId = None


class DeleteAlert(Input):
    alert_id: Annotated[Word, Field(description="The alert's id.")]
    client_order_id: CommandId = None
