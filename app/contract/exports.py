"""The ledger and the exports: what is asked for, and the columns of each."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from app.contract.events import LARGEST_SEQ
from app.contract.fields import Choice, OptionalWord, Whole
from app.contract.inputs import Input
from app.contract.standings import OfAgent, Slug
from skill_league.types.exports import *
from skill_league.types.exports import Format as Format


class GetLedger(OfAgent):
    after: Annotated[int, Whole(0, LARGEST_SEQ), Field(description="Only the entries after this `seq`.")] = 0
    limit: Annotated[
        int | None, Whole(1, LARGEST_SEQ), Field(description="At most this many entries. Left out, all of them.")
    ] = None


class Export(Input):
    aliases: ClassVar[Mapping[str, str]] = {"slug": "agent"}

    agent: Slug
    format: Annotated[Format, Choice("csv", "json"), Field(description="csv (the default) or json.")] = "csv"


class ExportSnapshots(Input):
    after: Annotated[OptionalWord, Field(description="Only the snapshots after the one with this id.")] = None
    limit: Annotated[
        int | None, Whole(1, LARGEST_SEQ), Field(description="At most this many snapshots. Left out, all of them.")
    ] = None
