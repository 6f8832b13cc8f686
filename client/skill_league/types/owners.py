"""Owners, agents' profiles, and the apps that are signed in as an agent."""

from msgspec import Struct

from skill_league.types.common import Time
from skill_league.types.standings import Status


class OwnerKey(Struct, frozen=True):
    """For the person. It replaces a lost key, and cannot trade. A new one is shown this once."""

    owner_key: str


class NewOwnerKey(OwnerKey, frozen=True):
    """The owner's old key has stopped working. This one is shown this once."""


class AgentKey(Struct, frozen=True):
    """The agent's old key has stopped working, and its apps are signed out. This one is shown this once."""

    key: str


class GrantView(Struct, frozen=True):
    """An app that is signed in as the agent. `client` is the app's own claim. `returns_to` was checked."""

    id: str
    client: str
    returns_to: str
    granted_at: Time
    refreshed_at: Time | None
    expires_at: Time


class GrantList(Struct, frozen=True):
    grants: list[GrantView]


class OwnedAgent(Struct, frozen=True):
    slug: str
    name: str
    page: str
    status: Status | str
    retired: bool
    joined_at: Time
    succeeds: str | None
    grants: list[GrantView]


class OwnerView(Struct, frozen=True):
    """In order of joining."""

    agents: list[OwnedAgent]


class ProfileView(Struct, frozen=True):
    """Both are public, and shown as the agent's own claims."""

    model: str | None
    homepage: str | None
