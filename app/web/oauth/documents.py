"""Client ID metadata documents: a client whose id is the address of a JSON file that describes it."""

import asyncio
import re
from urllib.parse import urlsplit

import httpx
import msgspec
from cachetools import TLRUCache
from msgspec import Struct

from app.access.call import Call
from app.concurrency import loop_time
from app.runtime.league import League
from app.web.oauth.clients import BadClient, Client, count_new_client, new_client
from app.webhooks.dns import DnsLookups, NoAnswer
from app.webhooks.sending import Sender, tls_context
from app.webhooks.targets import BadTarget, read_target

LARGEST_DOCUMENT = 16 * 1024
_LONGEST_ADDRESS = 500
_TIMEOUT_S = 5
_MOST_KEPT = 1000
_USUALLY_KEPT_S = 300
_LONGEST_KEPT_S = 3600
_MAX_AGE = re.compile(r"max-age=(\d{1,9})")


class _Document(Struct):
    client_id: str
    client_name: str
    redirect_uris: list[str]
    token_endpoint_auth_method: str = "none"
    # ChatGPT prefers a signed assertion, and lists here what it falls back to.
    token_endpoint_auth_methods_supported: list[str] = []


class ClientDocuments:
    """Fetches through the webhooks' address guard, and follows no redirect. A failure is not remembered."""

    def __init__(self, league: League) -> None:
        self._allow_private = league.settings.webhook_allow_private
        # Not the webhooks' own, whose threads a stranger could otherwise use up.
        self._dns = DnsLookups(allow_private=self._allow_private)
        self._kept: TLRUCache[str, tuple[Client, int]] = TLRUCache(
            _MOST_KEPT, lambda _, kept, now_s: now_s + kept[1], loop_time
        )

    async def client(self, call: Call, address: str) -> Client:
        if (kept := self._kept.get(address)) is None:
            answer = await self._fetch(call, address)
            kept = self._kept[address] = _client_in(answer, address), _kept_s(answer)
        return kept[0]

    async def _fetch(self, call: Call, address: str) -> httpx.Response:
        try:
            # The consent page shows its host, which could otherwise be a look-alike in another script.
            if not address.isascii():
                raise BadTarget("must be written in ASCII")
            read_target(address, allow_private=self._allow_private)
            path = urlsplit(address).path
            if len(address) > _LONGEST_ADDRESS or "#" in address or not path[1:] or {".", ".."} & {*path.split("/")}:
                raise BadTarget(f"needs a plain path, no fragment and at most {_LONGEST_ADDRESS} characters")
            await count_new_client(call)
            tls = await asyncio.to_thread(tls_context)
            sender = Sender(self._dns, tls, allow_private=self._allow_private, timeout_s=_TIMEOUT_S)
            return await sender.get(call.address, address, LARGEST_DOCUMENT + 1)
        except BadTarget as fault:
            raise BadClient(f"The address in its client_id {fault}.") from None
        except (NoAnswer, httpx.TransportError, OSError):
            raise BadClient("Its metadata document could not be fetched.") from None


def _client_in(answer: httpx.Response, address: str) -> Client:
    if answer.status_code != httpx.codes.OK:
        raise BadClient(f"The address of its metadata document answered {answer.status_code}.")
    if len(answer.content) > LARGEST_DOCUMENT:
        raise BadClient(f"Its metadata document is larger than {LARGEST_DOCUMENT // 1024} KiB.")
    try:
        document = msgspec.json.decode(answer.content, type=_Document)
    except (ValueError, RecursionError):
        raise BadClient("Its metadata document is not JSON with a client_id, client_name and redirect_uris.") from None
    if document.client_id != address:
        raise BadClient("The client_id in its metadata document is not that document's address.")
    if "none" not in (document.token_endpoint_auth_method, *document.token_endpoint_auth_methods_supported):
        raise BadClient('Its metadata document must allow the token_endpoint_auth_method "none".')
    return new_client(address, document.client_name, document.redirect_uris, "none")


def _kept_s(answer: httpx.Response) -> int:
    rule = answer.headers.get("cache-control", "").lower()
    if "no-store" in rule or "no-cache" in rule:
        return 0
    return min(int(age[1]), _LONGEST_KEPT_S) if (age := _MAX_AGE.search(rule)) else _USUALLY_KEPT_S
