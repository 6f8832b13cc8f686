"""Random-entry twins: what a list of trades would have made if each had been entered at a random time."""

import numpy as np
from msgspec import Struct

from app.signals.columns import Columns, Floats, Integers

TWINS = 500

_PRICES_AT_A_TIME = 2**18


class Template(Struct, frozen=True):
    """What a twin copies of a trade. Its stop and costs are shares of the price, and a cost is fee plus slippage.

    `risk_used` is the share of the trade's risk that its size put at stake: under 1 if it declared a larger `max_risk`.
    """

    sign: int
    stop: float
    bars_held: int
    entry_cost: float
    exit_cost: float
    stop_cost: float
    risk_used: float = 1.0


def twin_rs(bars: Columns, funding: Floats, trade: Template, random: np.random.RandomState) -> Floats:
    """Each twin's R. It enters at a bar's open, and leaves at its stop or at the close of the last bar that it holds.

    `funding` is what a long of one coin has paid up to each bar's open, that moment included.
    """
    held, sign = min(max(trade.bars_held, 1), len(bars)), trade.sign
    first = random.randint(0, len(bars) - held + 1, TWINS)
    entry = bars.open[first]
    stop = entry * (1 - sign * trade.stop)
    hit = _first_touch(bars.low if sign > 0 else bars.high, first, held, stop, sign)
    is_stopped = (hit >= 0) & (trade.bars_held > 0)
    last = first + np.where(is_stopped, hit, held - 1)
    at_stop = np.minimum(stop, bars.open[last]) if sign > 0 else np.maximum(stop, bars.open[last])
    left_at = np.where(is_stopped, at_stop, bars.close[last] if trade.bars_held else entry)
    costs = entry * trade.entry_cost + left_at * np.where(is_stopped, trade.stop_cost, trade.exit_cost)
    pnl = sign * (left_at - entry - funding[last] + funding[first]) - costs
    rs: Floats = trade.risk_used * pnl / (entry * (trade.stop + trade.entry_cost) + stop * trade.stop_cost)
    return rs


def _first_touch(worst: Floats, first: Integers, held: int, stop: Floats, sign: int) -> Integers:
    """For each twin, how many bars after its first the stop is reached, or -1."""
    windows = np.lib.stride_tricks.sliding_window_view(worst, held)
    found, some = [], max(1, _PRICES_AT_A_TIME // held)
    for start in range(0, len(first), some):
        prices, stops = windows[first[start : start + some]], stop[start : start + some, None]
        touches = prices <= stops if sign > 0 else prices >= stops
        found.append(np.where(touches.any(axis=1), touches.argmax(axis=1), -1))
    return np.concatenate(found)
