"""Closing everything: one cancel or close after another, each as soon as its own market has a price."""

from collections.abc import Iterator

from app.engine.accounts import Account
from app.engine.commands import Cancel, Close, CloseAll, ClosedAll, Left, Outcome, Preview
from app.engine.money import ZERO
from app.engine.refusal import Refusal


class ClosingAll:
    """The progress of one `CloseAll`."""

    def __init__(self, command: CloseAll) -> None:
        self._command = command
        self._tried: set[str] = set()
        self._left: list[Left] = []
        self.done: list[Outcome] = []

    def parts(self, account: Account) -> Iterator[tuple[str, str, Cancel | Close]]:
        """What is still to be tried, each with its id and market."""
        whole = self._command
        for order in account.orders.values():
            if order.id not in self._tried:
                yield order.id, order.market, Cancel(order.id, remark=whole.remark, dry_run=whole.dry_run)
        for key, held in account.positions.items():
            if held.id not in self._tried:
                yield held.id, key, Close(held.id, remark=whole.remark, cycle_ms=whole.cycle_ms, dry_run=whole.dry_run)

    def note(self, identifier: str, market: str, answer: Outcome | Refusal) -> None:
        self._tried.add(identifier)
        if isinstance(answer, Outcome):
            self.done.append(answer)
        else:
            self._left.append(Left(identifier, market, answer.code, answer.message))

    def outcome(self, account: Account) -> Outcome:
        still_there = {*account.orders, *(position.id for position in account.positions.values())}
        trades = tuple(each.trade for each in self.done if each.trade is not None)
        cancelled = tuple(each.order for each in self.done if each.order is not None and each.order.fill is None)
        closed = ClosedAll(trades, cancelled, tuple(each for each in self._left if each.id in still_there))
        if not self._command.dry_run:
            return Outcome(account.seq, closed_all=closed)
        fee = sum((each.preview.fee for each in self.done if each.preview is not None), ZERO)
        risk = sum((trade.risk for trade in trades), ZERO)
        return Outcome(account.seq, closed_all=closed, preview=Preview(risk, fee, ZERO))
