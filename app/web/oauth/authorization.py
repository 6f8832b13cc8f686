"""Reading a client's request for consent, and answering it."""

import re
from collections.abc import Mapping
from urllib.parse import urlencode

from msgspec import Struct

from app.access.call import Call
from app.web.oauth.clients import BadClient, Client, is_document_address, registered_client
from app.web.oauth.discovery import RESOURCE_PATH, is_same_resource
from app.web.oauth.documents import ClientDocuments
from app.web.oauth.tokens import issue_code

_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)


class Authorization(Struct, frozen=True):
    """A request from a known client, with a return address of its own. Nothing is stored until consent is given."""

    client: Client
    redirect_uri: str
    issuer: str
    query: Mapping[str, str]

    def fault(self) -> tuple[str, str] | None:
        """The OAuth error and its description, if the request cannot be granted."""
        query, resource = self.query, self.issuer + RESOURCE_PATH
        if query.get("response_type") != "code":
            return "unsupported_response_type", "Its response_type must be code."
        if query.get("code_challenge_method") != "S256" or not _CHALLENGE.fullmatch(query.get("code_challenge", "")):
            return "invalid_request", "It needs a PKCE code_challenge, with the code_challenge_method S256."
        if not is_same_resource(query.get("resource") or resource, resource):
            return "invalid_target", f"The only resource here is {resource}."
        return None

    def refusal_url(self, error: str, description: str) -> str:
        return self._answer(error=error, error_description=description)

    async def grant(self, call: Call, key: str) -> str:
        """Returns the address that takes the code to the client."""
        terms = self.client, self.redirect_uri, self.issuer + RESOURCE_PATH, self.query["code_challenge"]
        return self._answer(code=await call.league.database.write(issue_code, key, *terms, call.league.clock.now_ms()))

    def _answer(self, **fields: str) -> str:
        state = {"state": self.query["state"]} if "state" in self.query else {}
        query = urlencode(fields | state | {"iss": self.issuer})
        return f"{self.redirect_uri}{'&' if '?' in self.redirect_uri else '?'}{query}"


async def read_authorization(call: Call, query: Mapping[str, str]) -> Authorization:
    """Raises `BadClient` if there is no address to which an answer may go."""
    league, client_id = call.league, query.get("client_id", "")
    client: Client | None
    if is_document_address(client_id):
        client = await league.singleton(ClientDocuments).client(call, client_id)
    else:
        client = await league.database.read(registered_client, client_id, league.clock.now_ms())
    if client is None:
        raise BadClient("It is not registered here, or its registration has expired.")
    if (redirect_uri := client.redirect_for(query.get("redirect_uri") or None)) is None:
        raise BadClient("Its redirect_uri is not one that it has declared.")
    return Authorization(client, redirect_uri, call.base_url, query)
