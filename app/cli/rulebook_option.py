"""Noticing a start that has left out `--rulebook`, before the default rules can pass for a change of rules."""

from sqlmodel import Session

from app.engine.rulebook import Rulebook
from app.settings import SetupError
from app.store.identity import LIVE_PRICES, Identity, OtherRules, check_fits, read_fact, read_identity, write_fact

DEFAULT_RULEBOOK = "open"
_FACT = "rulebook_option"


def check_default_fits(session: Session, default: Rulebook, now_ms: int) -> None:
    """For a start with no `--rulebook`. A newer edition of the default must not replace the operator's own rules."""
    if (stored := read_identity(session)) is None:
        return
    last = read_fact(session, _FACT)
    try:
        check_fits(stored, Identity(default, LIVE_PRICES), now_ms)
        if last in (None, DEFAULT_RULEBOOK) or default.edition == stored.rules.edition:
            return
    except OtherRules:
        if last == DEFAULT_RULEBOOK:
            return
    remedy = (
        "Give the --rulebook that it was last started with."
        if last is None
        else f"Add --rulebook {last}, or set LEAGUE_RULEBOOK."
    )
    raise SetupError(
        f"--rulebook is missing. This store runs {stored.rules.edition}, which is not the default rulebook, "
        f"{default.edition} as it ships. {remedy}"
    )


def remember_option(session: Session, rulebook: str) -> None:
    write_fact(session, _FACT, rulebook.encode(errors="replace").decode())
