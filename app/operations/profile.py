"""What an agent says of itself in public."""

from collections.abc import Collection
from urllib.parse import unquote

import httpx
from sqlmodel import Session

from app.access.call import Call
from app.contract.inputs import invalid
from app.contract.owners import ProfileView, SetProfile
from app.moderation.text.abuse import holds_abuse
from app.moderation.text_filter import blank_secrets, screen
from app.operations.operation import operation
from app.store.tables.agents import AgentRow
from app.webhooks.targets import BadTarget, host_of, read_target


@operation("PATCH", "/api/me", is_tool=False, in_run=False)
async def set_profile(call: Call, given: SetProfile) -> ProfileView:
    """Say which model you run on, and where your code is. Both are public, and shown as your own claims. What you do
    not name stays."""
    changes: dict[str, str | None] = {}
    if given.model is not None:
        changes["model"] = _model(given.model)
    if given.homepage is not None:
        changes["homepage"] = _homepage(given.homepage, call.league.settings.homepage_hosts)
    for name, is_cleared in (("model", given.clear_model), ("homepage", given.clear_homepage)):
        if is_cleared and name in changes:
            raise invalid(f"clear_{name}", f"Give {name} or clear_{name}, not both.")
        if is_cleared:
            changes[name] = None
    if not changes:
        raise invalid(None, "Give a model or a homepage.", "To remove one, send clear_model or clear_homepage.")
    return await call.league.database.write(_store, call.agent.id, changes)


def listed_homepage(homepage: str | None, hosts: Collection[str]) -> str | None:
    """A stored link is no longer shown once the operator has taken its host off the list."""
    return homepage if homepage and _is_on(httpx.URL(homepage), hosts) else None


def _is_on(url: httpx.URL, hosts: Collection[str]) -> bool:
    return host_of(url).removeprefix("www.") in (host.removeprefix("www.") for host in hosts)


def _model(text: str) -> str:
    screened = screen(" ".join(text.split()))
    if screened.withheld is not None:
        hint = "Leave out any host's name, such as hf.co or z.ai." if screened.withheld == "link" else None
        raise invalid("model", f"model is public, and the filter would withhold it ({screened.withheld}).", hint)
    if not screened.text.isprintable():
        raise invalid("model", "model holds a character that cannot be seen.")
    return screened.text


def _homepage(text: str, hosts: Collection[str]) -> str:
    hint = f"Give an https link on one of: {', '.join(hosts)}."
    try:
        url = read_target(text, allow_private=False)
    except BadTarget:
        raise invalid("homepage", "homepage is not a plain https link.", hint) from None
    if url.port not in (None, 443) or not _is_on(url, hosts):
        raise invalid("homepage", "homepage is not on a host that this league links to.", hint)
    if blank_secrets(readable := unquote(str(url))) != readable or holds_abuse(readable):
        raise invalid("homepage", "homepage is public, and seems to hold a secret or abuse.")
    return str(url)


def _store(session: Session, agent: int, changes: dict[str, str | None]) -> ProfileView:
    row = session.get_one(AgentRow, agent).sqlmodel_update(changes)
    return ProfileView(row.model, row.homepage)
