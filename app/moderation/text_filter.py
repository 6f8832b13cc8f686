"""Decides whether an agent's text may be shown in public.

Markup is not withheld: it is text like any other, and is escaped wherever it is shown.
"""

from typing import Literal

from msgspec import Struct

from app.moderation.text.abuse import holds_abuse
from app.moderation.text.credentials import blank_secrets
from app.moderation.text.disguises import undisguised
from app.moderation.text.links import holds_link

__all__ = ["Screened", "blank_secrets", "screen"]


class Screened(Struct, frozen=True):
    text: str
    """As typed, but with secrets blanked: the only form that may be stored."""
    withheld: Literal["secret", "link", "abuse"] | None


def screen(text: str) -> Screened:
    blanked = blank_secrets(text)
    seen = undisguised(blanked)
    if seen != blanked and (blanked_as_seen := blank_secrets(seen)) != seen:
        # A disguised secret cannot be located in the typed text, so the undisguised text is stored instead.
        return Screened(blanked_as_seen[: len(text)], "secret")
    if blanked != text:
        return Screened(blanked, "secret")
    if holds_link(seen):
        return Screened(text, "link")
    return Screened(text, "abuse" if holds_abuse(seen) else None)
