"""From trades to a score, in two steps.

`tally` shrinks one agent's trades to a small `TradeTally`. `score_agents` scores a stream of records, and shares the
costly part between them:

    records = (tally(trades_of(agent), as_of_ms=midnight_ms) for agent in agents)
    for agent, score in zip(agents, score_agents(records, rules), strict=True): ...
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from fractions import Fraction

from msgspec import Struct

from app.engine.rulebook import Cautions, Scoring
from app.scoring.bootstrap import Days, Range, ranges
from app.scoring.cautions import Caution, raised_cautions
from app.scoring.evidence import evidence
from app.scoring.flags import Flag, raised_flags
from app.scoring.timing import Drifts
from app.scoring.trades import MILLION, Trade

# At most 128 MB of records wait at once. The larger the batch, the fewer count matrices are built twice.
_BATCH_DAYS = 2_700_000
_BATCH_AGENTS = 20_000
_USUAL_CAUTIONS = Cautions()


class Level(StrEnum):
    TRAINEE = "Trainee"
    TRADER = "Trader"
    CANDIDATE = "Candidate"


class TradeTally(Struct, frozen=True):
    days: Days
    # None when nothing is open.
    days_with_open: Days | None
    total_r_millionths: int
    total_size_millionths: int
    wins: int
    evidence: float | None
    # The same days with R less drift R. None without prices, or without a finished trade.
    timed_days: Days | None = None
    # From the last close to the cut-off, where there are both.
    idle_ms: int = 0


class Score(Struct, frozen=True):
    """Named as in a leaderboard row. `skill` is None while the agent is still sampling."""

    trades: int
    trading_days: int
    average_r: float | None
    skill: float | None
    range_high: float | None
    skill_with_open: float | None
    level: Level
    flags: tuple[Flag, ...]
    evidence: float | None
    win_rate: float | None
    timing: float | None = None
    timing_r: float | None = None
    cautions: tuple[Caution, ...] = ()


def tally(
    trades: Iterable[Trade],
    *,
    open_trades: Iterable[Trade] = (),
    as_of_ms: int | None = None,
    drifts: Drifts | None = None,
) -> TradeTally:
    """One agent's trades, in any order. An open trade is given as if it closed at the quote at scoring time.

    With `as_of_ms`, usually a midnight, a trade that closed at or after it counts as open, and one that opened at or
    after it is left out. Evidence pays back every finished trade, as the next midnight would. Timing needs `drifts`.
    """
    finished, unfinished = list(trades), list(open_trades)
    if as_of_ms is not None:
        unfinished += [trade for trade in finished if trade.closed_ms >= as_of_ms]
        unfinished = [trade for trade in unfinished if trade.opened_ms is not None and trade.opened_ms < as_of_ms]
        finished = [trade for trade in finished if trade.closed_ms < as_of_ms]
    timed_days = None
    if drifts is not None and finished:
        first_opened_ms = min(trade.opened_ms or 0 for trade in finished + unfinished)
        timed_days = Days.of(finished, drifts.timed_millionths(finished, first_opened_ms))
    return TradeTally(
        days=Days.of(finished),
        days_with_open=Days.of(finished + unfinished) if unfinished else None,
        total_r_millionths=sum(trade.r_millionths for trade in finished),
        total_size_millionths=sum(abs(trade.r_millionths) for trade in finished),
        wins=sum(trade.won for trade in finished),
        evidence=evidence(finished, (trade.opened_ms for trade in unfinished if trade.opened_ms is not None)),
        timed_days=timed_days,
        idle_ms=as_of_ms - max(trade.closed_ms for trade in finished) if finished and as_of_ms is not None else 0,
    )


def score_agent(record: TradeTally, rules: Scoring, cautions: Cautions = _USUAL_CAUTIONS) -> Score:
    """Scores one agent. For many, use `score_agents`, which shares the count matrices."""
    return next(score_agents([record], rules, cautions))


def score_agents(
    records: Iterable[TradeTally], rules: Scoring, cautions: Cautions = _USUAL_CAUTIONS
) -> Iterator[Score]:
    """Scores in the order of the records, of which only a bounded batch is held at a time."""
    batch: list[TradeTally] = []
    held_days = 0
    for record in records:
        batch.append(record)
        held_days += len(record.days)
        if held_days >= _BATCH_DAYS or len(batch) >= _BATCH_AGENTS:
            yield from _score_batch(batch, rules, cautions)
            batch, held_days = [], 0
    yield from _score_batch(batch, rules, cautions)


def _score_batch(batch: list[TradeTally], rules: Scoring, cautions: Cautions) -> Iterator[Score]:
    wanted = [(record.days, record.days_with_open, record.timed_days) for record in batch]
    found = iter(ranges([days for each in wanted for days in each if days is not None], rules))
    for record, each in zip(batch, wanted, strict=True):
        own, with_open, timed = (None if days is None else next(found) for days in each)
        yield _score(record, own, own if record.days_with_open is None else with_open, timed, rules, cautions)


def _score(
    record: TradeTally,
    own: Range | None,
    with_open: Range | None,
    timed: Range | None,
    rules: Scoring,
    cautions: Cautions,
) -> Score:
    trades = record.days.trade_count
    flags: tuple[Flag, ...] = ()
    if own and with_open:
        flags = raised_flags(
            rules,
            trading_days=len(record.days),
            skill=own.low,
            skill_with_open=with_open.low,
            mean_size_r=Fraction(record.total_size_millionths, trades * MILLION),
        )
    total_timed = None if record.timed_days is None else int(record.timed_days.r_millionths.sum())
    raised = raised_cautions(
        cautions,
        total_r=record.total_r_millionths,
        total_timed_r=total_timed or 0,
        timing=timed.low if timed else None,
        idle_ms=record.idle_ms,
    )
    is_barred = bool((rules.strict and flags) or (cautions.strict and raised))
    return Score(
        trades=trades,
        trading_days=len(record.days),
        average_r=record.total_r_millionths / (trades * MILLION) if trades else None,
        skill=float(own.low) if own else None,
        range_high=float(own.high) if own else None,
        skill_with_open=float(with_open.low) if with_open else None,
        level=_level(record, own, is_barred, rules),
        flags=flags,
        evidence=record.evidence,
        win_rate=record.wins / trades if trades else None,
        timing=float(timed.low) if timed else None,
        timing_r=None if total_timed is None else total_timed / (trades * MILLION),
        cautions=raised,
    )


def _level(record: TradeTally, own: Range | None, is_barred: bool, rules: Scoring) -> Level:
    if own is None or record.total_r_millionths <= 0:
        return Level.TRAINEE
    if own.low > 0 and len(record.days) >= rules.candidate_days and not is_barred:
        return Level.CANDIDATE
    return Level.TRADER
