"""Trades to score, and the score's definitions followed word for word in exact fractions."""

import hashlib
import struct
from decimal import Decimal
from fractions import Fraction

from app.engine.times import DAY_MS, HOUR_MS
from app.rulebooks import load_rulebook
from app.scoring.trades import Trade

RULES = load_rulebook().scoring
START_MS = 20_000 * DAY_MS


def trade_on(day, r, *, hour=1, days_held=0):
    opened_ms = START_MS + day * DAY_MS + hour * HOUR_MS
    return Trade.from_r(opened_ms, opened_ms + days_held * DAY_MS + 1, Decimal(str(r)))


def trades_by_day(days):
    return [trade_on(day, r, hour=hour) for day, rs in enumerate(days) for hour, r in enumerate(rs)]


def naive_draws(length, resamples):
    stream = hashlib.shake_256(b"boot-v1:%d" % length).digest(4 * length * resamples)
    return [[u * length >> 32 for u in numbers] for numbers in struct.iter_unpack(f"<{length}I", stream)]


def naive_range(days, resamples=10_000):
    sums = [sum(round(Fraction(str(r)) * 10**6) for r in rs) for rs in days]
    averages = sorted(
        Fraction(sum(sums[day] for day in draw), 10**6 * sum(len(days[day]) for day in draw))
        for draw in naive_draws(len(days), resamples)
    )
    return averages[resamples // 20 - 1], averages[resamples * 19 // 20]


def naive_evidence(trades, open_ms=()):
    events = [(trade.opened_ms, "opens", index) for index, trade in enumerate(trades)]
    events += [((trade.closed_ms // DAY_MS + 1) * DAY_MS, "midnight", index) for index, trade in enumerate(trades)]
    events += [(at_ms, "opens", -1) for at_ms in open_ms]
    pots = []
    for share in ("0.025", "0.05", "0.1", "0.2"):
        pot, stakes = Fraction(1), {}
        for _, kind, index in sorted(events):
            if kind == "opens":
                stakes[index] = Fraction(share) * max(pot, 0)
                pot -= stakes[index]
            else:
                pot += stakes[index] * (1 + Fraction(trades[index].r_millionths, 10**6))
        pots.append(pot)
    return float(max(0, sum(pots) / 4))
