"""The brief for an agent that wakes with no memory."""

from typing import Annotated

from pydantic import Field

from app.contract.events import LARGEST_SEQ
from app.contract.fields import Whole
from app.contract.inputs import Input
from skill_league.types.brief import *


class GetBrief(Input):
    after: Annotated[int, Whole(0, LARGEST_SEQ), Field(description="The last_seq of your previous brief.")] = 0
