"""The apps that are signed in as an agent."""

from urllib.parse import urlsplit

from sqlmodel import col

from app.access.call import Call
from app.contract.fields import shown
from app.contract.inputs import Input
from app.contract.owners import GrantList, GrantView, RevokeGrant
from app.contract.replies import time_or_none
from app.engine.refusal import Code, Refusal
from app.engine.times import rfc3339
from app.operations.operation import operation
from app.store.queries.grants import end_grants, grants_of
from app.store.tables.oauth import GrantRow


@operation("GET", "/api/me/grants", is_tool=False, in_run=False)
async def list_grants(call: Call, given: Input) -> GrantList:
    """The apps that are signed in as you at /mcp/account, newest first."""
    grants = await call.league.database.read(grants_of, [call.agent.id], call.league.clock.now_ms())
    return GrantList([grant_view(grant) for grant in grants])


@operation("DELETE", "/api/me/grants/{grant_id}", is_tool=False, destructive=True, in_run=False)
async def revoke_grant(call: Call, given: RevokeGrant) -> GrantList:
    """Sign an app out at once. The reply lists those that are left."""
    is_named, is_own = col(GrantRow.id) == given.grant_id, col(GrantRow.agent_id) == call.agent.id
    if not await call.league.database.write(end_grants, is_named, is_own):
        raise no_such_grant(given.grant_id)
    left: GrantList = await list_grants.handler(call, Input())
    return left


def grant_view(grant: GrantRow) -> GrantView:
    return GrantView(
        id=grant.id,
        client=grant.client_name,
        returns_to=urlsplit(grant.redirect_uri).netloc,
        granted_at=rfc3339(grant.granted_ms),
        refreshed_at=time_or_none(grant.refreshed_ms),
        expires_at=rfc3339(grant.expires_ms),
    )


def no_such_grant(grant: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"You have no grant {shown(grant)}. It may have ended already.")
