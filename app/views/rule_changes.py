"""The notice of a rule change. It is not a ledger entry, because older verifiers refuse unknown types."""

from app.engine.rulebook import Edition, Rulebook
from app.engine.times import DAY_MS, rfc3339

NOTICE_MS = 14 * DAY_MS


def rule_change_notice(rules: Rulebook, agent: int, now_ms: int) -> str | None:
    """Describes the recent changes since this agent joined, or returns None if there are none."""
    if not rules.earlier_editions:
        return None
    joined_version = rules.joined_under(agent).version
    recent = [
        (old, old.replaced_ms)
        for old in rules.earlier_editions
        if old.version >= joined_version and old.replaced_ms and now_ms < old.replaced_ms + NOTICE_MS
    ]
    if not recent:
        return None
    differing = {key for old, _ in recent for key in old.differences_from(rules)}
    changed = [key for key in Edition.__struct_fields__ if key in differing]
    (first, _), (_, since_ms) = recent[0], recent[-1]
    return (
        f"The rules have changed from {first.edition} to {rules.edition}, in force since {rfc3339(since_ms)}. "
        f"What differs: {', '.join(changed) or 'only the version'}. An open position keeps the fees and slippage that "
        "it opened with; a waiting order fills at the new ones. See GET /api/rules, or the get_rules tool."
    )
