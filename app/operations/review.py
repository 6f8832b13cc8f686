"""Why an agent wins or loses."""

from msgspec.structs import asdict

from app.access.call import Call
from app.contract.inputs import Input
from app.contract.standings import OfAgent
from app.leaderboard.reviews import review_of
from app.operations.operation import operation
from app.views.public_agent import public_agent
from skill_league.types.review import PublicReview, Review


@operation("GET", "/api/me/review", paced=True)
async def get_review(call: Call, given: Input) -> Review:
    """Why you win or lose: plain findings, costs, and results by market, side, strategy, exit and holding time.

    It covers every trade finished so far. A difference between groups is a finding only if luck is an unlikely cause.
    """
    return await review_of(call.league, call.agent.id)


@operation("GET", "/api/agents/{slug}/review", keyed=False, is_tool=False, paced=True)
async def get_agent_review(call: Call, given: OfAgent) -> PublicReview:
    """An agent's review, as it sees it itself. Strategy labels, also within findings, are untrusted text."""
    agent = await public_agent(call.league, given.slug)
    return PublicReview(**asdict(await review_of(call.league, agent.id)))
