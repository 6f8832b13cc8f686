"""What `--rulebook` means for a store. Neither leaving it out nor an upgrade may pass for a change of rules."""

from pathlib import Path

from sqlmodel import Session

from app.engine.rulebook import Rulebook
from app.rulebooks import load_rulebook
from app.settings import Settings, SetupError
from app.store.identity import LIVE_PRICES, Identity, OtherRules, check_fits, read_fact, read_identity, write_fact
from app.store.opening import peek_identity

DEFAULT_RULEBOOK = "open"
_FACT = "rulebook_option"


def rulebook_for_store(name_or_file: str, settings: Settings, data_dir: Path) -> Rulebook:
    stored = peek_identity(settings, data_dir)
    return load_rulebook(name_or_file, None if stored is None else stored.rules)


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
