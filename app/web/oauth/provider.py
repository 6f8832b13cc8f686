"""The league's side of the `mcp` package's handlers for registration, tokens and revocation."""

import hmac
import math
from collections.abc import Mapping

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl
from sqlalchemy import ColumnElement

from app.access.call import Call
from app.access.keys import secret_hash
from app.store.queries.grants import end_grants, find_grant, with_access_token
from app.store.tables.oauth import GrantRow
from app.web.oauth import clients, tokens
from app.web.oauth.discovery import GRANT_TYPES, SCOPE, is_same_resource


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Made for one request, because the handlers do not pass on its `resource`.

    They would judge expiry by the machine's clock. It is judged here by the league's, and they are told of none.
    """

    def __init__(self, call: Call, form: Mapping[str, object]) -> None:
        self._call = call
        self._form = form
        self._database = call.league.database
        self._now_ms = call.league.clock.now_ms()

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        """The handler replies with `client_info`, so it is changed to what was registered."""
        info, method = client_info, client_info.token_endpoint_auth_method or "none"
        try:
            client = clients.new_client(info.client_id, info.client_name, info.redirect_uris or (), method)
        except clients.BadClient as fault:
            raise RegistrationError("invalid_redirect_uri", str(fault)) from None
        await clients.count_new_client(self._call)
        await self._database.write(clients.add_client, client, self._now_ms)
        info.redirect_uris = [AnyUrl(uri) for uri in client.redirect_uris]
        info.client_secret, info.grant_types, info.scope = self._secret_of(client), GRANT_TYPES, SCOPE

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        # A document was read when consent was given, and its client has no secret. So none is fetched here.
        if clients.is_document_address(client_id):
            return OAuthClientInformationFull(client_id=client_id, token_endpoint_auth_method="none")
        if (client := await self._database.read(clients.registered_client, client_id, self._now_ms)) is None:
            return None
        return OAuthClientInformationFull(
            client_id=client.id, client_secret=self._secret_of(client), token_endpoint_auth_method=client.auth_method
        )

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        raise NotImplementedError("The package's handler sends no `iss`, so the consent page stands in its place.")

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if (grant := await self._find(tokens.with_code(authorization_code))) is None:
            return None
        return AuthorizationCode(
            code=authorization_code,
            scopes=[SCOPE],
            expires_at=math.inf,
            client_id=grant.client_id,
            code_challenge=grant.code_challenge,
            redirect_uri=AnyUrl(grant.redirect_uri),
            # OAuth 2.1 lets a client leave it out here, since the verifier proves as much.
            redirect_uri_provided_explicitly="redirect_uri" in self._form,
            resource=grant.resource,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        self._check_resource(authorization_code.resource)
        return _issued(await self._database.write(tokens.spend_code, authorization_code.code, self._now_ms))

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        if (grant := await self._find(tokens.with_refresh_token(refresh_token))) is None:
            return None
        # A client may repeat the scopes that it first asked for. The handler would refuse those, and sign it out.
        scopes = [SCOPE, *str(self._form.get("scope", "")).split()]
        return RefreshToken(token=refresh_token, client_id=grant.client_id, scopes=scopes, resource=grant.resource)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        self._check_resource(refresh_token.resource)
        return _issued(await self._database.write(tokens.spend_refresh_token, refresh_token.token, self._now_ms))

    async def load_access_token(self, token: str) -> AccessToken | None:
        """Only revocation asks for it, so an expired token counts."""
        if (grant := await self._find(with_access_token(secret_hash(token)))) is None:
            return None
        return AccessToken(token=token, client_id=grant.client_id, scopes=[SCOPE])

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        either = with_access_token(secret_hash(token.token)) | tokens.with_refresh_token(token.token)
        await self._database.write(end_grants, either)

    async def _find(self, condition: ColumnElement[bool]) -> GrantRow | None:
        return await self._database.read(find_grant, condition, self._now_ms)

    def _check_resource(self, granted: str | None) -> None:
        if (named := self._form.get("resource")) and not is_same_resource(str(named), granted or ""):
            raise TokenError("invalid_target", f"This grant is only for {granted}.")

    def _secret_of(self, client: clients.Client) -> str | None:
        """Derived, because the package compares it in clear and the store must not hold it."""
        digest = hmac.digest(self._call.league.secret, f"oauth-client:{client.id}".encode(), "sha256")
        return None if client.auth_method == "none" else f"sls_{digest.hex()}"


def _issued(issued: OAuthToken | None) -> OAuthToken:
    if issued is None:
        raise TokenError("invalid_grant", "That has been used before, so its grant has ended. Sign in again.")
    return issued
