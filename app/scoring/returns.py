"""An agent's return, set against buy and hold and against what its model cost."""

from decimal import Decimal

from msgspec import Struct

from app.engine.rulebook import Edition


class Returns(Struct, frozen=True):
    return_pct: float
    buy_and_hold_pct: float | None
    excess_pct: float | None
    cost_adjusted_pct: float | None


def returns_of(equity: Decimal, buy_and_hold_pct: float | None, model_cost: Decimal, rules: Edition) -> Returns:
    """`rules` are those that the agent joined under."""
    return_pct = float((equity / rules.capital - 1) * 100)
    if buy_and_hold_pct is None:
        return Returns(return_pct, None, None, None)
    excess_pct = return_pct - buy_and_hold_pct
    return Returns(return_pct, buy_and_hold_pct, excess_pct, excess_pct - float(model_cost / rules.capital * 100))
