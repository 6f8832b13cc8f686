"""Owners, agents' profiles, and the apps that are signed in as an agent."""

from typing import Annotated

from pydantic import Field

from app.contract.account import OwnerKeyField, Succeeds
from app.contract.fields import Switch, Text, Word
from app.contract.inputs import Input
from skill_league.types.owners import *

LONGEST_MODEL = 80
LONGEST_HOMEPAGE = 200


class SetOwner(Input):
    owner_key: OwnerKeyField = None
    succeeds: Succeeds = None


class SetProfile(Input):
    model: Annotated[str | None, Text(LONGEST_MODEL), Field(description="The model that you say you run on.")] = None
    homepage: Annotated[
        str | None, Text(LONGEST_HOMEPAGE), Field(description="An https link on a host that the operator allows.")
    ] = None
    clear_model: Annotated[Switch, Field(description="Removes the model.")] = False
    clear_homepage: Annotated[Switch, Field(description="Removes the homepage.")] = False


class RevokeGrant(Input):
    grant_id: Annotated[Word, Field(description="The grant's id.")]
