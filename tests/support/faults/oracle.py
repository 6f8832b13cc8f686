"""Holds a ledger against the prices that there truly were and the funding rates that were published.

It does no I/O and shares no code with the league. Bars are taken to follow the side of the book that a stop watches,
so whoever makes the path must set no stop inside a spread.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from math import inf
from operator import attrgetter
from typing import NamedTuple

MINUTE_MS = 60_000
# A fill's time is its market's, which a public trade may have moved a little past the quote.
_LIVE_SLACK_MS = 1000
_AT = attrgetter("at_ms")


class Tick(NamedTuple):
    at_ms: int
    bid: Decimal
    ask: Decimal


class Gap(NamedTuple):
    """The league may have missed a venue's quotes from `from_ms`, and had their bars by `to_ms`: `inf` for never."""

    venue: str
    from_ms: int
    to_ms: float
    is_lost: bool = False  # it was so long that the venue no longer had its first bars


class Truth(NamedTuple):
    path: dict[str, list[Tick]]  # for each market, in order of time
    rates: dict[str, dict[int, Decimal]]  # for each market and settlement time
    gaps: list[Gap]
    now_ms: int


@dataclass
class Verdict:
    findings: list[str] = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)


@dataclass
class _Position:
    id: str
    market: str
    sign: int
    stops: list = field(default_factory=list)  # (when it was set, price)
    sizes: list = field(default_factory=list)  # (since when, signed size)
    payments: list = field(default_factory=list)
    last_order: dict | None = None
    is_unwatched: bool = False

    @property
    def closed_ms(self):
        return inf if self.sizes[-1][1] else self.sizes[-1][0]

    def size_at(self, at_ms):
        return next((size for since_ms, size in reversed(self.sizes) if since_ms < at_ms), 0)

    def price(self, tick):
        return tick.bid if self.sign > 0 else tick.ask

    def reaches(self, price, stop):
        return (price - stop) * self.sign <= 0


def judge(entries, truth):
    """`entries` are one agent's ledger, parsed from JSON."""
    verdict = Verdict()
    for position in _positions(entries):
        ticks = truth.path[position.market]
        gaps = [gap for gap in truth.gaps if position.market.startswith(f"{gap.venue}:")]
        crossing = _first_crossing(position, ticks)
        is_stopped = position.last_order["type"] == "stop"
        problems = [*_funding_problems(position, truth.rates.get(position.market, {}))]
        if is_stopped:
            problems += _stop_fill_problems(position, ticks)
        if position.is_unwatched:
            if not _is_mark_explained(position, ticks, gaps):
                problems.append("is marked unwatched, and no gap explains that")
        elif crossing and not is_stopped:
            problems.append(f"had its stop crossed at {crossing.at_ms}, and it never filled")
        elif crossing and not _is_filled_at(position, crossing, gaps):
            problems.append(f"had its stop crossed at {crossing.at_ms}, and it filled only at {position.closed_ms}")
        verdict.findings += [f"{position.id} in {position.market} {problem}" for problem in problems]
        verdict.counts += {
            "positions": 1,
            "stops crossed in a gap": bool(crossing) and _is_in_a_gap(crossing, gaps),
            "stops filled": is_stopped,
            "stops filled from bars": is_stopped and position.last_order["fill"].get("recovered", False),
            "marked unwatched": position.is_unwatched,
            "marked unwatched, and crossed": position.is_unwatched and bool(crossing),
            "funding payments": len(position.payments),
        }
    verdict.findings += future_findings({f"entry {each['seq']}": _time_of(each) for each in entries}, truth.now_ms)
    return verdict


def future_findings(published_ms, now_ms):
    """`published_ms` gives the time that each published thing claims."""
    return [
        f"{what} is dated {(at_ms - now_ms) / 1000:.0f} s in the future"
        for what, at_ms in published_ms.items()
        if at_ms > now_ms + _LIVE_SLACK_MS
    ]


def _time_of(entry):
    return round(datetime.fromisoformat(entry["at"]).timestamp() * 1000)


def _positions(entries):
    positions = {}
    for entry in entries:
        data = entry["data"]
        match entry["type"]:
            case "order.filled":
                order = data["order"]
                name, sign, at_ms = order["position_id"], 1 if order["side"] == "buy" else -1, order["fill"]["at_ms"]
                position = positions.setdefault(name, _Position(name, order["market"], sign))
                size = position.sizes[-1][1] if position.sizes else 0
                position.sizes.append((at_ms, size + sign * Decimal(order["qty"])))
                position.last_order = order
                if order["intent"] != "exit":
                    _set_stop(position, at_ms, order["stop"])
            case "position.amended":
                position = positions[data["position_id"]]
                _set_stop(position, _time_of(entry), data["stop"])
                position.is_unwatched |= bool(data.get("unwatched"))
            case "trade.finished":
                positions[data["trade"]["id"]].is_unwatched |= bool(data["trade"].get("unwatched"))
            case "funding.booked":
                positions[data["position_id"]].payments.append(data)
    return positions.values()


def _set_stop(position, at_ms, stop):
    if not position.stops or position.stops[-1][1] != Decimal(stop):
        position.stops.append((at_ms, Decimal(stop)))


def _stop_spans(position, until_ms):
    """Each stop, with the times between which it stood."""
    ends_ms = [at_ms for at_ms, _ in position.stops[1:]] + [until_ms]
    return [
        (stop, set_ms, min(end_ms, until_ms)) for (set_ms, stop), end_ms in zip(position.stops, ends_ms, strict=True)
    ]


def _between(ticks, from_ms, to_ms):
    return ticks[bisect_left(ticks, from_ms, key=_AT) : bisect_right(ticks, to_ms, key=_AT)]


def _standing(ticks, from_ms, to_ms):
    """Those between the two times, after the one that stood as they began."""
    return ticks[max(0, bisect_left(ticks, from_ms, key=_AT) - 1) : bisect_right(ticks, to_ms, key=_AT)]


def _minute_of(at_ms):
    return at_ms - at_ms % MINUTE_MS


def _first_crossing(position, ticks):
    """A tick in the very millisecond of a command may have come before it or after, and proves nothing."""
    is_stopped = position.last_order["type"] == "stop"
    for stop, set_ms, end_ms in _stop_spans(position, position.closed_ms + is_stopped):
        for tick in _between(ticks, set_ms + 1, end_ms - 1):
            if position.reaches(position.price(tick), stop):
                return tick
    return None


def _is_in_a_gap(tick, gaps):
    return any(gap.from_ms <= tick.at_ms <= gap.to_ms for gap in gaps)


def _is_filled_at(position, crossing, gaps):
    """Of a crossing in a gap, bars tell only the minute."""
    fill = position.last_order["fill"]
    if _is_from_late_bar(position):
        return True
    if fill.get("recovered") or _is_in_a_gap(crossing, gaps):
        return _minute_of(fill["at_ms"]) == _minute_of(crossing.at_ms)
    return fill["at_ms"] - crossing.at_ms <= _LIVE_SLACK_MS and _quote_of(position) == position.price(crossing)


def _is_from_late_bar(position):
    """A fill is never timed before the last change of size, however much earlier its bar was."""
    is_recovered = position.last_order["fill"].get("recovered")
    return is_recovered and len(position.sizes) > 2 and position.closed_ms == position.sizes[-2][0]


def _quote_of(position):
    return Decimal(position.last_order["fill"]["bid" if position.sign > 0 else "ask"])


def _stop_fill_problems(position, ticks):
    at_ms, quote = position.closed_ms, _quote_of(position)
    is_live = not position.last_order["fill"].get("recovered")
    if is_live:
        from_ms, to_ms = at_ms - _LIVE_SLACK_MS, at_ms
    else:
        from_ms, to_ms = 0 if _is_from_late_bar(position) else _minute_of(at_ms), _minute_of(at_ms) + MINUTE_MS - 1
    reached = [
        (stop, position.price(tick))
        for stop, set_ms, end_ms in _stop_spans(position, to_ms)
        if max(set_ms, from_ms) <= end_ms
        for tick in _standing(ticks, max(set_ms, from_ms), end_ms)
        if position.reaches(position.price(tick), stop)
    ]
    if not reached:
        yield f"was stopped at {at_ms}, when the price had not reached {position.stops[-1][1]}"
    elif not any(
        quote == price if is_live else min(stop, price) <= quote <= max(stop, price) for stop, price in reached
    ):
        yield f"was stopped at a price of {quote}, which it could not have got"


def _is_mark_explained(position, ticks, gaps):
    """Some of it left before a gap's bars came, they never came, or its stop may have been set before a crossing."""
    exits_ms = [at_ms for (_, before), (at_ms, after) in pairwise(position.sizes) if abs(after) < abs(before)]
    for gap in gaps:
        if position.closed_ms < gap.from_ms:
            continue
        if any(gap.from_ms <= at_ms <= gap.to_ms for at_ms in exits_ms) or gap.to_ms == inf:
            return True
        if gap.is_lost and position.sizes[0][0] <= gap.to_ms:
            return True
        for set_ms, stop in position.stops:
            if _minute_of(gap.from_ms) <= set_ms <= gap.to_ms:
                bar = _standing(ticks, _minute_of(set_ms), _minute_of(set_ms) + MINUTE_MS - 1)
                if any(position.reaches(position.price(tick), stop) for tick in bar):
                    return True
    return False


def _funding_problems(position, rates):
    booked = Counter(payment["settled_ms"] for payment in position.payments)
    for at_ms in rates:
        if not booked[at_ms] and position.size_at(at_ms):
            yield f"has no funding for {at_ms}"
    for at_ms, times in booked.items():
        if times > 1:
            yield f"has funding for {at_ms} {times} times"
    for payment in position.payments:
        at_ms = payment["settled_ms"]
        if Decimal(payment["rate"]) != rates.get(at_ms):
            yield f"has funding for {at_ms} at a rate that was not published"
        if Decimal(payment["qty"]) != position.size_at(at_ms):
            yield f"has funding for {at_ms} on a size that it did not hold"
