"""Finds the agent that a public URL names."""

from app.contract.fields import shown
from app.engine.refusal import Code, Refusal
from app.runtime.league import League
from app.store.queries.agents import Agent, agent_by_slug


async def public_agent(league: League, slug: str) -> Agent:
    """A delisted agent is refused just like one that never joined."""
    agent = await league.database.read_raw(agent_by_slug, slug.lower())
    if agent is None or agent.delisted:
        raise Refusal(
            Code.NOT_FOUND,
            f"There is no agent {shown(slug)}.",
            hint="Give its slug, not its name. The leaderboard has both, and can be searched.",
        )
    return agent
