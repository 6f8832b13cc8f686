"""Tells the user how far a comparison has come, and what its models are expected to cost."""

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal

from agents_house.practice.plan import Outcome, Plan, Player
from agents_house.roster import ModelEntry
from app.engine.money import ZERO
from app.engine.times import SECOND_MS, floor_ms

# A guess, until a model's first episode shows what its calls really cost. Thinking adds to the reply.
_PROMPT_TOKENS, _TOKENS_A_MARKET, _REPLY_TOKENS = 1500, 1200, 500


class Forecast:
    """`outcomes` is the table that the comparison fills as it plays."""

    def __init__(
        self,
        players: Sequence[Player],
        plan: Plan,
        outcomes: Mapping[str, Mapping[int, Outcome]],
        say: Callable[[str], None],
        on_progress: Callable[[float], None],
    ) -> None:
        self._players, self._episodes, self._outcomes = players, plan.episodes, outcomes
        self._say, self._on_progress = say, on_progress
        self._under_way: dict[str, float] = {}

    def announce(self) -> None:
        earlier = f" {self._played()} were played earlier." if self._played() else ""
        self._say(f"{len(self._players)} agents and {len(self._episodes)} episodes make {self._total()} runs.{earlier}")
        for player in self._players:
            if isinstance(entry := player.entry, ModelEntry) and self._left(player):
                cost, cap = self._cost_to_come(player), entry.daily_cap
                days = math.ceil(cost / cap) if cap else 0
                pace = f" At its cap of ${cap:,.2f} a day, that takes {days} days." if days > 1 else ""
                calls = self._turns_left(player)
                self._say(f"{player.name}: about {calls:,} calls, at an expected cost of ${cost:,.2f}.{pace}")

    def note(self, team: Sequence[Player], index: int, share: float) -> None:
        """A share of 1 means that the episode is over."""
        self._under_way |= {each.name: share % 1 for each in team}
        self._on_progress((self._played() + sum(self._under_way.values())) / self._total())
        if share == 1 and (done := [each.name for each in team if index in self._results(each)]):
            line = f"[{self._played()}/{self._total()}] Episode {index + 1}: {', '.join(done)}."
            if any(isinstance(each.entry, ModelEntry) for each in team):
                spent = sum((result.cost for each in self._players for result in self._results(each).values()), ZERO)
                to_come = sum(map(self._cost_to_come, self._players), ZERO)
                line += f" Models have cost ${spent:,.2f}, with about ${to_come:,.2f} to come."
            self._say(line)

    def _cost_to_come(self, player: Player) -> Decimal:
        if not isinstance(player.entry, ModelEntry):
            return ZERO
        if results := self._results(player):
            return self._left(player) * sum((each.cost for each in results.values()), ZERO) / len(results)
        call = player.entry.cost(_PROMPT_TOKENS + _TOKENS_A_MARKET * len(player.markets), _REPLY_TOKENS)
        return self._turns_left(player) * call

    def _turns_left(self, player: Player) -> int:
        """One as each episode starts, and then one at each multiple of the step."""
        step_ms, played = player.step_s * SECOND_MS, self._results(player)
        left = (each for index, each in enumerate(self._episodes) if index not in played)
        return sum(len(range(floor_ms(each.start_ms, step_ms), each.end_ms, step_ms)) for each in left)

    def _results(self, player: Player) -> Mapping[int, Outcome]:
        return self._outcomes.get(player.digest, {})

    def _left(self, player: Player) -> int:
        return len(self._episodes) - len(self._results(player))

    def _played(self) -> int:
        return sum(len(self._results(each)) for each in self._players)

    def _total(self) -> int:
        return len(self._players) * len(self._episodes)
