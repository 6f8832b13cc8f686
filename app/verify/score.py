"""The score that a ledger gives, worked out the slow and plain way from its published definition."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext
from fractions import Fraction
from hashlib import shake_256

from msgspec import Struct
from msgspec.structs import replace

from app.verify.drift import MidnightPrices, drift_r, drifts_between
from app.verify.faults import CannotCheck
from app.verify.holding import AuditedTrade
from app.verify.rules import Cautions, Scoring
from app.verify.times import epoch_ms

_DAY_MS = 86_400_000
_MILLION = 10**6
_STAKE_SHARES = ("0.025", "0.05", "0.1", "0.2")
_LARGEST_EVIDENCE = 1e300
# Each draw takes four bytes. With 10,000 resamples this is 27 years of trading days.
_MOST_DRAWS = 100_000_000


class SinceCandidate(Struct, frozen=True):
    at: str
    trades: int
    average_r: float | None


class Score(Struct, frozen=True):
    """The figures of a published score that one ledger decides, the last four with what is published beside it."""

    trades: int
    trading_days: int
    average_r: float | None
    skill: float | None
    range_high: float | None
    skill_with_open: float | None
    level: str
    flags: tuple[str, ...]
    evidence: float | None
    timing: float | None = None
    timing_r: float | None = None
    cautions: tuple[str, ...] = ()
    since_candidate: SinceCandidate | None = None


class _Bet(Struct, frozen=True, order=True):
    """A trade as a bet. Bets sort in the order in which stakes are taken."""

    opened_ms: int
    is_open: bool
    closed_ms: int
    r_millionths: int


def score_of(
    trades: Iterable[AuditedTrade],
    rules: Scoring,
    cut_off_ms: int,
    open_pnl: Callable[[AuditedTrade], Fraction] | None = None,
) -> Score:
    """A trade that closed at or after the cut-off was open at it, and one that opened then is left out."""
    finished, unfinished = [], []
    for trade in trades:
        if trade.closed_ms is not None and trade.closed_ms < cut_off_ms:
            finished.append(_Bet(trade.opened_ms, False, trade.closed_ms, _millionths(trade, trade.pnl)))
        elif trade.opened_ms < cut_off_ms:
            pnl = open_pnl(trade) if trade.qty and open_pnl else trade.pnl
            unfinished.append(_Bet(trade.opened_ms, True, cut_off_ms, _millionths(trade, pnl)))
    days = len({bet.closed_ms // _DAY_MS for bet in finished})
    total = sum(bet.r_millionths for bet in finished)
    low, high = _range(finished, rules)
    with_open = low if not unfinished else _range(finished + unfinished, rules)[0] if open_pnl else None

    level, flags = "Trainee", []
    if low is not None:
        if days < rules.candidate_days:
            flags.append("provisional")
        if with_open is not None and (low - with_open > rules.open_losses_gap or with_open <= 0 < low):
            flags.append("open_losses")
        if sum(abs(bet.r_millionths) for bet in finished) < rules.small_moves_below * len(finished) * _MILLION:
            flags.append("small_moves")
        if total > 0:
            is_candidate = low > 0 and days >= rules.candidate_days and not (rules.strict and flags)
            level = "Candidate" if is_candidate else "Trader"
    return Score(
        trades=len(finished),
        trading_days=days,
        average_r=total / (len(finished) * _MILLION) if finished else None,
        skill=None if low is None else float(low),
        range_high=None if high is None else float(high),
        skill_with_open=None if with_open is None else float(with_open),
        level=level,
        flags=tuple(flags),
        evidence=_evidence(sorted(finished + unfinished)),
    )


def with_timing(
    score: Score,
    trades: Iterable[AuditedTrade],
    rules: tuple[Scoring, Cautions],
    cut_off_ms: int,
    prices: Iterable[MidnightPrices],
    candidate_at: str | None,
) -> Score:
    """Adds timing, the cautions and the record since `candidate_at` to the score of these trades."""
    scoring, limits = rules
    begun = [trade for trade in trades if trade.opened_ms < cut_off_ms]
    finished = [(t, t.closed_ms) for t in begun if t.closed_ms is not None and t.closed_ms < cut_off_ms]
    if not finished:
        return score
    drifts = drifts_between(prices, min(trade.opened_ms for trade in begun), cut_off_ms)
    bets = [_Bet(trade.opened_ms, False, closed_ms, _millionths(trade, trade.pnl)) for trade, closed_ms in finished]
    timed = [
        replace(bet, r_millionths=bet.r_millionths - round(drift_r(trade, drifts) * _MILLION))
        for bet, (trade, _) in zip(bets, finished, strict=True)
    ]
    total, timed_total = (sum(bet.r_millionths for bet in each) for each in (bets, timed))
    timing, _ = _range(timed, scoring)
    cautions = []
    if timing is not None and timing <= 0 < total and timed_total <= limits.timing_share * total:
        cautions.append("rode_the_market")
    if cut_off_ms - max(bet.closed_ms for bet in bets) > limits.idle_days * _DAY_MS:
        cautions.append("idle")
    since = None
    if candidate_at is not None:
        at_ms = epoch_ms(candidate_at)
        later = [bet.r_millionths for bet in bets if bet.opened_ms >= at_ms]
        since = SinceCandidate(candidate_at, len(later), sum(later) / (len(later) * _MILLION) if later else None)
    return replace(
        score,
        level="Trader" if score.level == "Candidate" and limits.strict and cautions else score.level,
        timing=None if timing is None else float(timing),
        timing_r=timed_total / (len(timed) * _MILLION),
        cautions=tuple(cautions),
        since_candidate=since,
    )


def _millionths(trade: AuditedTrade, pnl: Fraction) -> int:
    return round(pnl / trade.risk * _MILLION)


def _range(bets: list[_Bet], rules: Scoring) -> tuple[Fraction, Fraction] | tuple[None, None]:
    if len(bets) < max(rules.min_trades, 1):
        return None, None
    by_day: defaultdict[int, list[int]] = defaultdict(list)
    for bet in sorted(bets, key=lambda bet: bet.closed_ms):
        by_day[bet.closed_ms // _DAY_MS].append(bet.r_millionths)
    days, sums, counts = len(by_day), list(map(sum, by_day.values())), list(map(len, by_day.values()))
    if days * rules.resamples > _MOST_DRAWS:
        raise CannotCheck(f"{rules.resamples} resamples of {days} trading days are too many to score.")
    stream = shake_256(f"boot-v1:{days}".encode()).digest(4 * days * rules.resamples)
    totals = []
    for numbers in struct.iter_unpack(f"<{days}I", stream):
        picked = [(number * days) >> 32 for number in numbers]
        totals.append((sum(sums[day] for day in picked), sum(counts[day] for day in picked) * _MILLION))
    # One correctly rounded division keeps the order of the exact averages.
    totals.sort(key=lambda total: total[0] / total[1])
    tail = min(max(int(rules.resamples * (1 - rules.range_share) / 2), 1), rules.resamples)
    return Fraction(*totals[tail - 1]), Fraction(*totals[-tail])


def _evidence(bets: list[_Bet]) -> float:
    # At one instant, what a midnight pays back (0) comes before the stakes (1).
    moves = [(bet.opened_ms, 1, number) for number, bet in enumerate(bets)]
    moves += [((bet.closed_ms // _DAY_MS + 1) * _DAY_MS, 0, n) for n, bet in enumerate(bets) if not bet.is_open]
    moves.sort()
    with localcontext(prec=40, Emax=MAX_EMAX, Emin=MIN_EMIN):
        pots = []
        for share in map(Decimal, _STAKE_SHARES):
            pot, stakes = Decimal(1), {}
            for _, is_stake, number in moves:
                if is_stake:
                    stakes[number] = share * max(pot, Decimal(0))
                    pot -= stakes[number]
                else:
                    pot += stakes.pop(number) * (_MILLION + bets[number].r_millionths) / _MILLION
            pots.append(pot)
        return min(max(float(sum(pots) / len(pots)), 0.0), _LARGEST_EVIDENCE)
