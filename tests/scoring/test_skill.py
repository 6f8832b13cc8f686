import json
from datetime import datetime
from decimal import Decimal
from fractions import Fraction

import pytest
from msgspec.structs import replace

from app.engine.times import DAY_MS, to_ms
from app.rulebooks import load_rulebook
from app.scoring import skill
from app.scoring.flags import Flag, explain, raised_flags
from app.scoring.ranking import Entrant, rank
from app.scoring.skill import score_agent, score_agents, tally
from app.scoring.trades import Trade
from tests.support.scoring import RULES, START_MS, naive_range, trade_on, trades_by_day

STRICT = replace(RULES, strict=True)


def scored(days, rules=RULES, **options):
    return score_agent(tally(trades_by_day(days), **options), rules)


def test_reference_vectors(shared):
    for case in json.loads((shared / "score_vectors.json").read_text())["cases"]:
        trades = [
            Trade.from_r(to_ms(datetime.fromisoformat(opened)), to_ms(datetime.fromisoformat(closed)), Decimal(r))
            for opened, closed, r in reversed(case["trades"])
        ]
        score, expected = score_agent(tally(trades), RULES), case["expected"]
        assert list(score.flags) == expected.pop("flags")
        assert {name: getattr(score, name) for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("days", "level", "flags", "strict_level"),
    [
        ([], "Trainee", (), "Trainee"),
        ([[0.1]] * 14, "Trainee", (), "Trainee"),
        ([[1]] * 15, "Candidate", (), "Candidate"),
        ([[1, 1]] * 9, "Trader", ("provisional",), "Trader"),
        ([[1, 1]] * 10, "Candidate", (), "Candidate"),
        ([[0.1, 0.2, -0.3, 1, -1]] * 10, "Trainee", (), "Trainee"),
        ([[2], [-1.9]] * 8, "Trader", (), "Trader"),
        ([[0.25]] * 15, "Candidate", (), "Candidate"),
        ([[0.249999]] * 15, "Candidate", ("small_moves",), "Trader"),
    ],
)
def test_levels_and_flags(days, level, flags, strict_level):
    score = scored(days)
    assert (score.level, score.flags, scored(days, STRICT).level) == (level, flags, strict_level)


@pytest.mark.parametrize(
    ("own", "with_open", "is_flagged"),
    [("0.4", "0.3", False), ("0.4", "0.299999", True), ("0.01", "0", True), ("0", "-0.1", False), ("-1", "-2", True)],
)
def test_open_losses_at_its_edges(own, with_open, is_flagged):
    flags = raised_flags(
        RULES, trading_days=10, skill=Fraction(own), skill_with_open=Fraction(with_open), mean_size_r=Fraction(1)
    )
    assert flags == (("open_losses",) if is_flagged else ())


def test_explanations_quote_the_rulebook():
    rules = replace(RULES, candidate_days=33, open_losses_gap=Decimal("0.70"), small_moves_below=Decimal("0.4"))
    for flag, figure in zip(Flag, ("33 days", "0.7R", "0.4R"), strict=True):
        assert figure in explain(flag, rules)


def test_open_trades_close_on_the_day_of_scoring():
    days = [[0.5, 0.4]] * 10
    score = scored(days, open_trades=[trade_on(0, -0.9, days_held=10)] * 4)
    assert score.skill_with_open == float(naive_range([*days, [-0.9] * 4])[0])
    assert (score.trades, score.skill, score.level, score.flags) == (20, 0.45, "Candidate", ("open_losses",))


def test_a_night_sees_only_what_came_before_its_midnight():
    midnight_ms = START_MS + DAY_MS
    trades = [Trade.from_r(START_MS, midnight_ms, Decimal(5)), Trade.from_r(midnight_ms, midnight_ms + 1, Decimal(5))]
    score = score_agent(tally(trades, as_of_ms=midnight_ms), RULES)
    assert (score.trades, score.average_r, score.win_rate, score.evidence) == (0, None, None, 1 - 0.375 / 4)


def test_a_profit_too_small_for_r_is_still_a_win():
    trades = [Trade.from_pnl(0, 1, Decimal(pnl), Decimal(100)) for pnl in ("0.00000001", "0", "-1", "5")]
    assert score_agent(tally(trades), RULES).win_rate == 0.5


def test_a_stream_is_scored_in_order_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(skill, "_BATCH_DAYS", 1000)
    rules = replace(RULES, resamples=100)
    agents = [[[agent, -day, 1] for day in range(4 + agent % 3)] for agent in range(300)]
    records = (
        tally(trades_by_day(days), open_trades=[trade_on(9, -1)] * (agent % 2)) for agent, days in enumerate(agents)
    )
    scores = score_agents(records, rules)
    first = next(scores)
    assert records.gi_frame is not None, "the stream was read to its end for one score"
    for agent, (days, score) in enumerate(zip(agents, [first, *scores], strict=True)):
        if len(days) > 4:
            assert score.skill == float(naive_range(days, 100)[0])
            assert score.skill_with_open == float(naive_range(days + [[-1]] * (agent % 2), 100)[0])
        else:
            assert score.skill is None


@pytest.mark.parametrize(("rules", "order"), [(RULES, "fmeltn"), (STRICT, "meltnf")])
def test_ranking(rules, order):
    entrants = [
        Entrant(ord("t"), 2, scored([[1]] * 15)),
        Entrant(ord("n"), 0, scored([[-1]] * 15)),
        Entrant(ord("l"), 2, scored([[1]] * 15)),
        Entrant(ord("e"), 1, scored([[1]] * 15)),
        Entrant(ord("m"), 9, scored([[1]] * 16)),
        Entrant(ord("f"), 9, scored([[2] * 15])),
        Entrant(ord("y"), 0, scored([[9]])),
        Entrant(ord("x"), 1, scored([])),
    ]
    assert "".join(map(chr, rank(entrants, replace(load_rulebook(), scoring=rules), 10))) == order
