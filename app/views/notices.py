"""The operator's notice, as pages show it and as an agent's account gives it."""

from app.runtime.league import League
from app.runtime.tasks import repeat
from app.store.db.batched_lookup import BatchedLookup
from app.store.queries.operator.notice import Notice, read_notice
from app.views.rule_changes import rule_change_notice

_REFRESH_S = 2


class LatestNotice:
    def __init__(self, league: League) -> None:
        self.notice = Notice()
        self._stored: BatchedLookup[None, Notice] = BatchedLookup(
            league.database.read, lambda session, _: {None: read_notice(session)}
        )

    async def refresh(self) -> None:
        self.notice = await self._stored.get(None) or Notice()


def current_notice(league: League) -> str | None:
    """The operator's notice, from memory, and at most two seconds old."""
    return league.singleton(LatestNotice).notice.text_at(league.clock.now_ms())


async def account_notice(league: League, agent: int) -> str | None:
    """All that the league has to tell this agent: the operator's notice, and any change of rules."""
    await league.singleton(LatestNotice).refresh()
    from_operator = current_notice(league)
    notices = (
        from_operator and f"From the league's operator: {from_operator}",
        rule_change_notice(league.rules, agent, league.clock.now_ms()),
    )
    return "\n".join(filter(None, notices)) or None


async def follow_notice(league: League) -> None:
    await repeat("Reading the operator's notice", _REFRESH_S, league.singleton(LatestNotice).refresh)
