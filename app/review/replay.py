"""The score, timing and review of a ledger that is held in memory with its prices, as in a backtest."""

from collections.abc import Iterable

from msgspec import Struct

from app.engine.events import LedgerEntry
from app.engine.orders import Trade
from app.engine.rulebook import Edition
from app.market.history import History
from app.market.midnights import midnights_of_series
from app.review.excursions import measured
from app.review.facts import TradeFacts, facts_in, for_scoring
from app.review.report import review_from
from app.review.totals import Totals
from app.scoring.skill import Score, score_agent, tally
from app.scoring.timing import Drifts
from skill_league.types.review import Review


class Appraisal(Struct, frozen=True):
    score: Score
    review: Review
    # In the order of finishing, each with its `mfe_r` and `mae_r`.
    trades: list[TradeFacts]


def appraise(
    entries: Iterable[LedgerEntry],
    history: History,
    rules: Edition,
    *,
    still_open: Iterable[Trade] = (),
    strategy: str | None = None,
) -> Appraisal:
    """Scores as of the end of `history`, which should reach back to the midnight before the first trade.

    `still_open` are the open trades as if they closed at the end. `strategy` is the label of all the trades.
    """
    totals = Totals()
    trades = [measured(facts, lambda market, *_: history.series.get(market)) for facts in facts_in(entries)]
    for facts in trades:
        totals.count(facts, strategy)
    drifts = drifts_in(history)
    record = tally(
        (for_scoring(facts.trade, facts.exposure) for facts in trades),
        open_trades=map(for_scoring, still_open),
        as_of_ms=history.end_ms,
        drifts=drifts,
    )
    return Appraisal(score_agent(record, rules.scoring, rules.cautions), review_from(totals, drifts), trades)


def drifts_in(history: History) -> Drifts:
    return Drifts(each for series in history.series.values() for each in midnights_of_series(series))
