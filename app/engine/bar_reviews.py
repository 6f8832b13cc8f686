"""The review of accounts at each minute, for an engine that is played on bars."""

from app.engine.accounts import Account
from app.engine.engine import Engine
from app.engine.money import ONE, ZERO
from app.engine.times import DAY_MS


class BarReviews:
    """It is skipped where it can find nothing, since it would take a third of the time."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._reviewed: tuple[int, list[Account]] = (0, [])
        self._endangered: list[int] = []

    def review(self, now_ms: int) -> None:
        engine = self._engine
        state = now_ms // DAY_MS, list(engine.state.accounts.values())
        if state != self._reviewed:
            self._reviewed, exposed = state, engine.exposed_agents()
            engine.review(exposed, now_ms)
            self._endangered = [agent for agent in exposed if self._could_reach_a_limit(agent)]
        elif self._endangered:
            engine.review(self._endangered, now_ms)

    def is_anyone_endangered(self) -> bool:
        return any(map(self._could_reach_a_limit, self._engine.exposed_agents()))

    def _could_reach_a_limit(self, agent: int) -> bool:
        """While an account is unchanged no stop has been hit, so its equity at its stops is a lower bound."""
        state = self._engine.state
        account, daily_loss = state.accounts[agent], state.rules.limits.daily_loss
        at_stops = account.equity({market: position.stop for market, position in account.positions.items()})
        return at_stops <= max(ZERO, state.days[agent].equity * (ONE - (daily_loss or ONE)))
