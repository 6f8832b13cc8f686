"""What stands out in an agent's record, in sentences. Most state a sum; a comparison must first pass a test."""

import json
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from app.review.groups import Group, chance_of_difference
from app.review.totals import NO_LABEL, OTHER, OVERRUN_R, Totals
from app.scoring.timing import Drifts
from app.scoring.trades import MILLION

MOST_FINDINGS = 5
# The most chance of naming a difference in a record that has none, shared among all the groups that are compared.
FALSE_ALARMS = 0.1

# What the agent chooses before the result is known. Exit reason and holding time depend on the result.
_COMPARED = ("market", "side", "strategy")
_LEAST_TRADES = 10
_LEAST_DAYS = 5
# A cost is named from this share of the result on.
_NOTABLE_SHARE = Decimal("0.1")
# Standard errors, which luck passes once in a hundred times.
_MISCALIBRATED_Z = 2.58


class _Finding(NamedTuple):
    # The R at stake, summed over the trades.
    weight: float
    text: str


def findings(totals: Totals, drifts: Drifts) -> list[str]:
    if not totals.every.trades:
        return []
    kinds: tuple[Callable[[Totals], Iterator[_Finding]], ...] = (
        _costs,
        _before_costs,
        partial(_differences, drifts=drifts),
        _overruns,
        _given_back,
        _confidence,
        _win_rate,
    )
    found = sorted((each for kind in kinds for each in kind(totals)), key=lambda each: -each.weight)
    return [each.text for each in found[:MOST_FINDINGS]]


def named_differences(totals: Totals, drifts: Drifts) -> list[tuple[str, str]]:
    """The split and name of each group that differs from the agent's other trades, at most one for a split."""
    every = totals.every
    own_drifts = {market: drifts.since(market, totals.first_opened_ms) for market in every.exposures}
    chances = {
        split: {
            name: chance_of_difference(group, every, own_drifts)
            for name, group in totals.groups.get(split, {}).items()
            if name != OTHER and _is_enough(group) and _is_enough(every.without(group))
        }
        for split in _COMPARED
    }
    # Two groups that are each other's rest make one comparison.
    compared = sum(
        min(len(each), 1) if len(totals.groups.get(s, ())) == 2 else len(each) for s, each in chances.items()
    )
    named = []
    for split, each in chances.items():
        if passed := [name for name, chance in each.items() if chance * compared <= FALSE_ALARMS]:
            # Of two that are each other's rest, the better.
            named.append((split, min(passed, key=lambda n: (round(each[n], 12), -totals.groups[split][n].average_r))))
    return named


def _is_enough(group: Group) -> bool:
    return group.trades >= _LEAST_TRADES and group.batches >= _LEAST_DAYS


def _costs(totals: Totals) -> Iterator[_Finding]:
    net = totals.pnl
    for name, cost in (("Fees", totals.fees), ("Slippage", totals.slippage), ("Funding", totals.funding)):
        paid, before = cost.dollars, net + cost.dollars
        if abs(paid) < max(_NOTABLE_SHARE * abs(net), Decimal("0.005")):
            continue
        if paid < 0:
            text = f"{name} paid you {_dollars(paid)}, and you {'made' if net > 0 else 'lost'} {_dollars(net)} in all."
        elif net >= 0:
            text = f"{name} took {_dollars(paid)} of a {_dollars(before)} gain, and left you {_dollars(net)}."
        elif before > 0:
            text = f"{name} took {_dollars(paid)}, and turned a {_dollars(before)} gain into your {_dollars(net)} loss."
        else:
            text = f"{name} took {_dollars(paid)} of your {_dollars(net)} loss."
        yield _Finding(abs(cost.r) / MILLION, text)


def _before_costs(totals: Totals) -> Iterator[_Finding]:
    costs = (totals.fees, totals.slippage, totals.funding)
    gross, gross_r = totals.pnl + sum(cost.dollars for cost in costs), sum(totals.every.sums) + sum(c.r for c in costs)
    if totals.pnl < 0 and gross <= _NOTABLE_SHARE * totals.pnl:
        yield _Finding(-gross_r / MILLION, f"Even before costs, your trades lost {_dollars(gross)}.")


def _differences(totals: Totals, drifts: Drifts) -> Iterator[_Finding]:
    for split, name in named_differences(totals, drifts):
        group = totals.groups[split][name]
        rest = totals.every.without(group)
        label = f"trades labelled {json.dumps(name, ensure_ascii=False)}" if name != NO_LABEL else "unlabelled trades"
        which = {"market": f"trades in {name}", "side": f"{name} trades", "strategy": label}[split]
        text = (
            f"Your {group.trades:,} {which} averaged {group.average_r:+.2f}R and the other {rest.trades:,} averaged "
            f"{rest.average_r:+.2f}R, a wider gap than luck or drift is likely to give."
        )
        yield _Finding(abs(group.average_r - rest.average_r) * min(group.trades, rest.trades), text)


def _overruns(totals: Totals) -> Iterator[_Finding]:
    if trades := totals.overruns.trades:
        beyond_r = -totals.overruns.total / MILLION - trades
        text = (
            f"{_trades(trades)} lost more than {OVERRUN_R}R, which cost you {beyond_r:,.1f}R beyond the risk you set."
        )
        yield _Finding(beyond_r, text)


def _given_back(totals: Totals) -> Iterator[_Finding]:
    trades, losers = totals.given_back.trades, totals.losers_mfe.trades
    if losers >= _LEAST_TRADES and trades * 4 >= losers:
        # Taking those gains would have cut winners short too, so this is no sum that was lost.
        yield _Finding(0, f"{trades:,} of {losers:,} losing trades had been at least 1R ahead.")


def _confidence(totals: Totals) -> Iterator[_Finding]:
    bands = totals.bands.values()
    if (trades := sum(band.won.trades for band in bands)) < 2 * _LEAST_TRADES:
        return
    stated = sum(band.confidence.total for band in bands) / (trades * MILLION)
    won = sum(band.won.total for band in bands) / (trades * MILLION)
    # A half gives the widest error that a win rate can have.
    if abs(stated - won) > _MISCALIBRATED_Z * 0.5 / math.sqrt(trades):
        text = f"You stated {stated:.0%} confidence on average, and won {won:.0%} of those {trades:,} trades."
        yield _Finding(abs(stated - won) * trades / 2, text)


def _win_rate(totals: Totals) -> Iterator[_Finding]:
    win, loss, trades = totals.wins.mean, totals.losses.mean, totals.every.trades
    if trades >= _LEAST_TRADES and win and loss:
        text = (
            f"You won {totals.wins.trades / trades:.0%} of {trades:,} trades. With wins of {win:.2f}R and losses of "
            f"{-loss:.2f}R on average, breaking even takes {loss / (loss - win):.0%}."
        )
        yield _Finding(0, text)


def _dollars(amount: Decimal) -> str:
    size = abs(amount)
    return f"${size:,.0f}" if size >= 10 else f"${size:.2f}"


def _trades(count: int) -> str:
    return "One trade" if count == 1 else f"{count:,} trades"
