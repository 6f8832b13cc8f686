"""A league of made-up agents: traded through the engine, and scored at every midnight."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from app.engine.commands import Open
from app.engine.engine import Engine
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from app.market.history import History
from app.market.midnights import midnights_of_series
from app.market.series import CLOSE, OPEN
from app.market.simulated import random_stream
from app.review.facts import OpenTrade, TradeFacts, follow, for_scoring
from app.scoring import trades as scored
from app.scoring.evidence import confirmed
from app.scoring.skill import Level, Score, TradeTally, score_agents, tally
from app.scoring.timing import Drifts
from benchmarks.studies.common import checked_changes
from benchmarks.studies.styles import Chance, Honest

_BAR_MS = 5 * MINUTE_MS
_FORESIGHT_MS = 6 * HOUR_MS
# Apart from the streams that draw simulated prices from the same seed.
_AGENT_STREAM = 100


class Career(NamedTuple):
    """One agent's season. `r` has every trade, with those open at the end as if closed there.

    A clean Candidate has no flag and no caution.
    """

    style: type[Honest]
    twin: int
    r: list[float]
    refused: int
    candidate_last: bool
    candidate_ever: bool
    unflagged_ever: bool
    confirmed_ever: bool
    unflagged_last: bool
    clean_last: bool
    clean_ever: bool
    clean_share_of_nights: float
    finished: list[TradeFacts]


class _Entrant:
    def __init__(self, style: type[Honest], twin: int) -> None:
        self.trader, self.twin = style(), twin
        self.open_trades: dict[str, OpenTrade] = {}
        self.facts: list[TradeFacts] = []
        self.finished: list[scored.Trade] = []
        self.unfinished: list[scored.Trade] = []
        self.nights: list[TradeTally] = []


def whole_days(history: History) -> range:
    """The midnights that begin them."""
    return range(floor_ms(history.start_ms + DAY_MS - 1, DAY_MS), floor_ms(history.end_ms, DAY_MS), DAY_MS)


def play_season(
    history: History,
    rules: Rulebook,
    styles: Sequence[type[Honest]],
    twins: int,
    seed: int,
    *,
    funding: bool,
    is_scored: bool = True,
) -> list[Career]:
    """`twins` agents of each style, over the history's whole days. The n-th of each style get the same chances."""
    days = whole_days(history)
    history = history.between(days.start, days.stop)
    history = History(history.label, (series.resampled(_BAR_MS) for series in history.series.values()))
    entrants = [_Entrant(style, twin) for style in styles for twin in range(twins)]
    engine, refused = Engine(rules, "recorded"), Counter[int]()
    state, chances = engine.state, _chances(history, twins, seed)
    prices = [each for series in history.series.values() for each in midnights_of_series(series)]
    for instrument in history.instruments:
        engine.list_market(instrument)
    for agent in range(len(entrants)):
        engine.submit(agent, agent, Open(), history.start_ms)

    for start_ms, bars, settlements in history.minutes():
        if start_ms % HOUR_MS == 0 and state.mids:
            drawn = next(chances)
            for agent, entrant in enumerate(entrants):
                held = state.accounts[agent].positions
                for command in entrant.trader.act(start_ms, drawn[entrant.twin], held, state.mids):
                    engine.submit(agent, agent, command, start_ms - 1)
        for settlement in settlements if funding else ():
            engine.fund(settlement, engine.holdings_at(settlement.market, start_ms), start_ms)
        if bars:
            engine.on_bars(bars)
        changes = checked_changes(engine)
        for agent, answer in changes.answers:
            refused[agent] += isinstance(answer, Refusal) and answer.code == Code.RISK_BUDGET_EXCEEDED
        for entry in changes.entries:
            entrant = entrants[entry.agent]
            if facts := follow(entrant.open_trades, entry.event):
                entrant.trader.trades.append(facts.trade)
                entrant.facts.append(facts)
                entrant.finished.append(for_scoring(facts.trade, facts.exposure))
        if is_scored and (midnight_ms := start_ms + _BAR_MS) % DAY_MS == 0:
            drifts = Drifts(each for each in prices if each.at_ms <= midnight_ms)
            for agent, entrant in enumerate(entrants):
                entrant.unfinished = _open_trades(engine, agent)
                night = tally(entrant.finished, open_trades=entrant.unfinished, as_of_ms=midnight_ms, drifts=drifts)
                entrant.nights.append(night)
    return list(_careers(entrants, rules, refused))


def _chances(history: History, twins: int, seed: int) -> Iterator[list[Chance]]:
    """For each hour after the first."""
    random, markets = random_stream(seed, _AGENT_STREAM), list(history.series.items())
    for at_ms in range(history.start_ms + HOUR_MS, history.end_ms, HOUR_MS):
        later_signs = []
        for _, series in markets:
            first, last = np.minimum(series.start_ms.searchsorted([at_ms, at_ms + _FORESIGHT_MS]), len(series) - 1)
            later_signs.append(1 if series.ticks[last, CLOSE] > series.ticks[first, OPEN] else -1)
        drawn = []
        for place, side, urge, luck in random.random_sample((twins, 4)).tolist():
            index = int(place * len(markets))
            drawn.append(Chance(markets[index][0], 1 if side < 0.5 else -1, urge, luck, later_signs[index]))
        yield drawn


def _open_trades(engine: Engine, agent: int) -> list[scored.Trade]:
    """As if closed at the coming midnight, in a turn that is thrown away."""
    turn, midnight_ms = engine.state.begin(agent), engine.state.now_ms + 1
    exits = (turn.exit_at_quote(each, each.qty, "close") for each in engine.state.accounts[agent].positions.values())
    return [for_scoring(replace(trade, closed_ms=midnight_ms)) for _, trade in exits if trade]


def _careers(entrants: Sequence[_Entrant], rules: Rulebook, refused: Counter[int]) -> Iterator[Career]:
    # One batch, so that all nights share their resamples. An agent that is not ahead is a Trainee without any.
    ahead = {
        (agent, night): record
        for agent, entrant in enumerate(entrants)
        for night, record in enumerate(entrant.nights)
        if record.total_r_millionths > 0 and len(record.days) >= rules.scoring.candidate_days
    }
    as_candidate: list[dict[int, Score]] = [{} for _ in entrants]
    for (agent, night), score in zip(ahead, score_agents(ahead.values(), rules.scoring, rules.cautions), strict=True):
        if score.level == Level.CANDIDATE:
            as_candidate[agent][night] = score
    marked = _ever_confirmed(entrants)
    for agent, (entrant, nights) in enumerate(zip(entrants, as_candidate, strict=True)):
        last = len(entrant.nights) - 1
        clean = {night for night, score in nights.items() if not score.flags and not score.cautions}
        yield Career(
            style=type(entrant.trader),
            twin=entrant.twin,
            r=[trade.r_millionths / scored.MILLION for trade in entrant.finished + entrant.unfinished],
            refused=refused[agent],
            candidate_last=last in nights,
            candidate_ever=bool(nights),
            unflagged_ever=any(not score.flags for score in nights.values()),
            confirmed_ever=agent in marked,
            unflagged_last=last in nights and not nights[last].flags,
            clean_last=last in clean,
            clean_ever=bool(clean),
            clean_share_of_nights=len(clean) / max(len(entrant.nights), 1),
            finished=entrant.facts,
        )


def _ever_confirmed(entrants: Sequence[_Entrant]) -> set[int]:
    marked: set[int] = set()
    for records in zip(*(entrant.nights for entrant in entrants), strict=True):
        marked |= confirmed({agent: record.evidence or 0 for agent, record in enumerate(records)}, len(entrants))
    return marked
