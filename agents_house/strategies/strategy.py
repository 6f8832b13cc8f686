"""The `Strategy` protocol. The same code decides in a backtest and in a league."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Protocol, get_args, runtime_checkable

from msgspec import Struct
from msgspec.structs import replace

from agents_house.strategies.actions import Action, Held, Kind, Portfolio, reverse
from agents_house.strategies.vetting import Guardrails, Vetted, vet
from app.signals.columns import Columns

_ANY_CONFIDENCE = Guardrails(min_confidence=0)


class Situation(Struct, frozen=True):
    """One market just after a bar has closed. `bars` are the latest closed ones, and `price` is the last close."""

    market: str
    bars: Columns
    price: Decimal
    held: Held | None


@runtime_checkable
class Strategy(Protocol):
    """It is asked about each market whenever a bar of its `interval`, such as `1h`, closes, and sees `lookback` bars.

    It should keep nothing between calls: then a restart changes nothing, and a backtest is true to a live run.
    """

    @property
    def name(self) -> str: ...

    @property
    def interval(self) -> str: ...

    @property
    def lookback(self) -> int: ...

    def decide(self, situation: Situation) -> Action | None: ...


class Reversed(Struct, frozen=True):
    """Takes the opposite side of each of another strategy's entry orders."""

    original: Strategy

    @property
    def name(self) -> str:
        return f"{self.original.name}-reversed"

    @property
    def interval(self) -> str:
        return self.original.interval

    @property
    def lookback(self) -> int:
        return self.original.lookback

    def decide(self, situation: Situation) -> Action | None:
        if (held := situation.held) is not None:
            # The original must see the position that it meant to have, or it would exit at once.
            side = "short" if held.side == "long" else "long"
            situation = replace(situation, held=replace(held, side=side, stop=2 * held.entry_price - held.stop))
        if (action := _ask(self.original, situation)) is None:
            return None
        why = action.reasoning and f"Taking the other side of {self.original.name}, which says: {action.reasoning}"
        return reverse([replace(action, strategy=self.name, reasoning=why)], {situation.market: situation.price})[0]


def decide_all(strategy: Strategy, situations: Iterable[Situation], portfolio: Portfolio) -> Vetted:
    """Asks about each market that has enough bars, and vets the answers together."""
    ready = [situation for situation in situations if len(situation.bars) >= strategy.lookback]
    actions = [action for situation in ready if (action := _ask(strategy, situation)) is not None]
    return vet(actions, portfolio, {situation.market: situation.price for situation in ready}, _ANY_CONFIDENCE)


def _ask(strategy: Strategy, situation: Situation) -> Action | None:
    """An action may leave out its market and its strategy, and give its figures as floats."""
    if (action := strategy.decide(situation)) is None:
        return None
    if not isinstance(action, Action) or action.kind not in get_args(Kind):
        raise TypeError(f"{strategy.name} answered {action!r}. It must be None or an Action of kind {get_args(Kind)}.")
    size, stop, target = (
        None if each is None else Decimal(str(each)) for each in (action.size, action.stop, action.target)
    )
    market, label = action.market or situation.market, action.strategy or strategy.name
    return replace(action, market=market, strategy=label, size=size, stop=stop, target=target)
