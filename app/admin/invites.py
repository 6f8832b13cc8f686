"""Making, listing and revoking invites, and the groups that their labels make."""

from sqlmodel import Session

from app.access.invites import make_invite
from app.access.keys import invite_hash
from app.admin.lookup import named_agent
from app.admin.reports import Report, minute
from app.admin.typed import end_after, one_line
from app.contract.fields import shown
from app.engine.refusal import Code, Refusal
from app.store.queries.invites import all_invites, folded, invite_state
from app.store.queries.operator.reports import group_sizes
from app.store.tables.agents import Invite

LONGEST_LABEL = 40


def invite(session: Session, now_ms: int, *, house: bool, uses: int, label: str | None, expires: str | None) -> str:
    """Returns the code itself."""
    return make_invite(
        session, now_ms, house=house, uses=uses, label=_label(label), expires_ms=end_after(expires, now_ms)
    )


def revoke(session: Session, now_ms: int, target: str) -> str:
    """`target` is an invite's id or its code, or the label of any number of them."""
    invites, wanted = all_invites(session), folded(target)
    named = [each for each in invites if wanted == _id(each) or invite_hash(target.strip()) == each.code_hash]
    named = named or [each for each in invites if each.label and folded(each.label) == wanted]
    if not named:
        hint = "Give an id that `invites` lists, a code or a label."
        raise Refusal(Code.NOT_FOUND, f"There is no invite {shown(target)}.", hint=hint)
    were_open = sum(invite_state(each, now_ms) == "open" for each in named)
    for each in named:
        each.revoked = True
    return (
        f"Revoked {', '.join(map(_id, named))}, of which {were_open} could still be used. Agents that have joined stay."
    )


def set_label(session: Session, agent: str, label: str | None) -> str:
    row = named_agent(session, agent)
    row.label = folded(_label(label) or "") or None
    return f"{row.slug} is in {'no group' if row.label is None else f'the group {row.label}'}."


def invites_report(session: Session, now_ms: int, *, only_open: bool) -> Report:
    sizes = group_sizes(session)
    rows = [
        (
            _id(each),
            each.label or "",
            state,
            str(each.uses_left),
            "house" if each.house else "",
            minute(each.created_ms),
            "never" if each.expires_ms is None else minute(each.expires_ms),
            str(sizes.get(folded(each.label), 0)) if each.label else "",
        )
        for each in all_invites(session)
        if (state := invite_state(each, now_ms)) == "open" or not only_open
    ]
    return Report("Invites", ("id", "label", "state", "uses left", "tags", "made", "expires", "in its group"), [*rows])


def _id(invite: Invite) -> str:
    """The start of the code's hash, which lets nobody in."""
    return f"inv_{invite.code_hash[:8]}"


def _label(text: str | None) -> str | None:
    return one_line(text, "A label", LONGEST_LABEL)
