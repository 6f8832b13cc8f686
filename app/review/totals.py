"""Running sums over an agent's finished trades. A review is made from these alone, so its cost does not grow."""

from bisect import bisect_right
from decimal import Decimal

from msgspec import Struct, field

from app.engine.money import ZERO
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS
from app.review.facts import TradeFacts, for_scoring
from app.review.groups import Group
from app.scoring.trades import MILLION

NO_LABEL = ""
OTHER = "(other)"
HOLDS = ("under 5m", "5m to 1h", "1h to 4h", "4h to 1d", "1d to 1w", "1w or more")
CONFIDENCE_BANDS = 10
# A loss this far past the risk means that the price jumped the stop, or that funding piled up.
OVERRUN_R = 1.5

_HOLD_EDGES_MS = (5 * MINUTE_MS, HOUR_MS, 4 * HOUR_MS, DAY_MS, 7 * DAY_MS)
# An agent may give every trade a label of its own. Later ones count as OTHER.
_MOST_GROUPS = 200


class Cost(Struct, array_like=True):
    dollars: Decimal = ZERO
    r: int = 0

    def count(self, paid: Decimal, risk: Decimal, times: int) -> None:
        self.dollars += times * paid
        self.r += times * round(paid / risk * MILLION)


class Sum(Struct, array_like=True):
    """Of one figure, in millionths, over some of the trades."""

    trades: int = 0
    total: int = 0

    def count(self, figure: float, times: int) -> None:
        self.trades += times
        self.total += times * round(figure * MILLION)

    @property
    def mean(self) -> float | None:
        return self.total / (self.trades * MILLION) if self.trades else None


class Band(Struct, array_like=True):
    confidence: Sum = field(default_factory=Sum)
    won: Sum = field(default_factory=Sum)
    r: Sum = field(default_factory=Sum)


class Totals(Struct):
    every: Group = field(default_factory=Group)
    # By split, and then by the group's name.
    groups: dict[str, dict[str, Group]] = {}
    first_opened_ms: int = NEVER_MS
    pnl: Decimal = ZERO
    fees: Cost = field(default_factory=Cost)
    slippage: Cost = field(default_factory=Cost)
    funding: Cost = field(default_factory=Cost)
    wins: Sum = field(default_factory=Sum)
    losses: Sum = field(default_factory=Sum)
    overruns: Sum = field(default_factory=Sum)
    mfe: Sum = field(default_factory=Sum)
    mae: Sum = field(default_factory=Sum)
    winners_mae: Sum = field(default_factory=Sum)
    losers_mfe: Sum = field(default_factory=Sum)
    # Losers that had been 1R ahead, and by how much.
    given_back: Sum = field(default_factory=Sum)
    then_reached_target: Sum = field(default_factory=Sum)
    bands: dict[int, Band] = {}

    def count(self, facts: TradeFacts, strategy: str | None, times: int = 1) -> None:
        """With `times` −1, takes out a trade that was counted with the same values."""
        trade = facts.trade
        scored = for_scoring(trade, facts.exposure)
        r = scored.r_millionths / MILLION
        names = {
            "market": trade.market,
            "side": trade.side,
            "strategy": strategy or NO_LABEL,
            "exit_reason": trade.exit_reason,
            "hold": HOLDS[bisect_right(_HOLD_EDGES_MS, trade.closed_ms - trade.opened_ms)],
        }
        for group in (self.every, *map(self._group, names, names.values())):
            group.count(scored, times)
        self.first_opened_ms = min(self.first_opened_ms, trade.opened_ms)
        self.pnl += times * trade.pnl
        for cost, paid in ((self.fees, trade.fees), (self.slippage, facts.slippage), (self.funding, trade.funding)):
            cost.count(paid, trade.risk, times)
        (self.wins if scored.won else self.losses).count(r, times)
        if r < -OVERRUN_R:
            self.overruns.count(r, times)
        self._count_excursions(facts, scored.won, times)
        if facts.confidence is not None:
            number = min(round(facts.confidence * MILLION) * CONFIDENCE_BANDS // MILLION, CONFIDENCE_BANDS - 1)
            band = self.bands.setdefault(number, Band())
            for each, figure in ((band.confidence, facts.confidence), (band.won, scored.won), (band.r, r)):
                each.count(figure, times)

    def _count_excursions(self, facts: TradeFacts, won: bool, times: int) -> None:
        if facts.mfe_r is None or facts.mae_r is None:
            return
        self.mfe.count(facts.mfe_r, times)
        self.mae.count(facts.mae_r, times)
        if won:
            self.winners_mae.count(facts.mae_r, times)
        else:
            self.losers_mfe.count(facts.mfe_r, times)
            if facts.mfe_r >= 1:
                self.given_back.count(facts.mfe_r, times)
        if facts.then_reached_target is not None:
            self.then_reached_target.count(facts.then_reached_target, times)

    def _group(self, split: str, name: str) -> Group:
        groups = self.groups.setdefault(split, {})
        if name not in groups and len(groups) >= _MOST_GROUPS:
            name = OTHER
        if name not in groups:
            groups[name] = Group()
        return groups[name]
