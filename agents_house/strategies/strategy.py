"""The `Strategy` protocol. The same code decides in a backtest and in a league."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, Protocol, Self, TypeVar, get_args, runtime_checkable

from msgspec import Struct
from msgspec.structs import fields, replace

from agents_house.strategies.actions import Action, Held, Kind, Portfolio, Waiting, reverse
from agents_house.strategies.vetting import Guardrails, Vetted, vet
from app.signals.columns import Columns

_Sided = TypeVar("_Sided", Held, Waiting)

_ANY_CONFIDENCE = Guardrails(min_confidence=0)
_LISTS = ("targets", "target_fractions")
_FIGURES = (*(each.name for each in fields(Action) if each.type == Decimal | None), *_LISTS)


class Situation(Struct, frozen=True):
    """One market just after a bar has closed. `bars` are the latest closed ones, and `price` is the last close."""

    market: str
    bars: Columns
    price: Decimal
    held: Held | None
    waiting: tuple[Waiting, ...] = ()

    @classmethod
    def of(cls, market: str, bars: Columns, price: Decimal, portfolio: Portfolio) -> Self:
        waiting = tuple(order for order in portfolio.waiting if order.market == market)
        return cls(market, bars, price, portfolio.held.get(market), waiting)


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

    def decide(self, situation: Situation) -> Action | Sequence[Action] | None: ...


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

    def decide(self, situation: Situation) -> Action | Sequence[Action] | None:
        # The original must see what it meant to have, or it would exit at once.
        held, waiting = situation.held, situation.waiting
        meant = replace(
            situation,
            held=held and _mirrored(held, held.entry_price),
            waiting=tuple(_mirrored(order, order.price) for order in waiting),
        )
        entry_prices = {order.market: order.price for order in waiting}
        entry_prices |= {situation.market: held.entry_price} if held else {}
        labelled = map(self._labelled, _ask(self.original, meant))
        actions = reverse(labelled, {situation.market: situation.price}, entry_prices)
        return actions[0] if len(actions) == 1 else actions or None

    def _labelled(self, action: Action) -> Action:
        why = action.reasoning and f"Taking the other side of {self.original.name}, which says: {action.reasoning}"
        return replace(action, strategy=self.name, reasoning=why)


def _mirrored(ours: _Sided, price: Decimal) -> _Sided:
    stop, target = (level and 2 * price - level for level in (ours.stop, ours.target))
    return replace(ours, side="short" if ours.side == "long" else "long", stop=stop, target=target)


def decide_all(strategy: Strategy, situations: Iterable[Situation], portfolio: Portfolio) -> Vetted:
    """Asks about each market that has enough bars, and vets the answers together."""
    ready = [situation for situation in situations if len(situation.bars) >= strategy.lookback]
    actions = [action for situation in ready for action in _ask(strategy, situation)]
    return vet(actions, portfolio, {situation.market: situation.price for situation in ready}, _ANY_CONFIDENCE)


def _ask(strategy: Strategy, situation: Situation) -> list[Action]:
    """An action may leave out its market and its strategy, and give its figures as floats."""
    if (answer := strategy.decide(situation)) is None:
        return []
    actions: Sequence[Any] = answer if isinstance(answer, list | tuple) else [answer]
    if not all(isinstance(action, Action) and action.kind in get_args(Kind) for action in actions):
        raise TypeError(
            f"{strategy.name} answered {answer!r}. It must be None, or one or more Actions of kind {get_args(Kind)}."
        )
    return [
        replace(_exact(action), market=action.market or situation.market, strategy=action.strategy or strategy.name)
        for action in actions
    ]


def _decimals(value: object) -> tuple[Decimal, ...]:
    return tuple(Decimal(str(each)) for each in (value if isinstance(value, Iterable) else [value]))


def _exact(action: Action) -> Action:
    figures = {
        name: _decimals(value) if name in _LISTS else Decimal(str(value))
        for name in _FIGURES
        if (value := getattr(action, name)) is not None
    }
    return replace(action, **figures)
