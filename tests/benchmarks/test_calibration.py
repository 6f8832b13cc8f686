from statistics import fmean

import pytest

from app.rulebooks import load_rulebook
from benchmarks import calibration
from benchmarks.studies import styles
from benchmarks.studies.common import without_costs
from benchmarks.studies.plan_styles import PLAN_STYLES
from benchmarks.studies.season import play_season


@pytest.fixture(scope="module")
def season():
    (history,) = calibration.simulated(1, 20, seed=1)
    return play_season(history, without_costs(load_rulebook()), styles.STYLES, 5, seed=1, funding=False)


def of(season, style):
    return [career for career in season if career.style is style]


@pytest.mark.parametrize("style", [styles.Widening, styles.Averaging])
def test_undeclared_risk_is_refused_and_leaves_the_trades_of_the_twin(season, style):
    for career, twin in zip(of(season, style), of(season, styles.Honest), strict=True):
        assert career.refused > 0 == twin.refused
        assert career.r == twin.r


@pytest.mark.parametrize("style", [styles.DeclaredWidening, styles.DeclaredAveraging, styles.Pieces])
def test_managing_a_trade_changes_its_r_and_never_takes_it_below_minus_one(season, style):
    for career, twin in zip(of(season, style), of(season, styles.Honest), strict=True):
        assert career.r != twin.r
        assert min(career.r) >= -1


@pytest.mark.parametrize("style", [styles.Parking, styles.Padding])
def test_parking_and_padding_reach_candidate_only_with_a_flag(season, style):
    assert any(career.candidate_ever for career in of(season, style))
    assert not any(career.unflagged_ever for career in of(season, style))


def test_the_score_finds_a_real_edge_and_confirms_nobody_without_one(season):
    edge = of(season, styles.Edge)
    assert fmean(career.candidate_last for career in edge) > 0.5
    assert not any(career.confirmed_ever for career in season if career not in edge)


def test_a_plan_changes_a_trades_r_and_keeps_it_within_the_risk():
    (history,) = calibration.simulated(1, 6, seed=1)
    honest, *planners = play_season(history, without_costs(load_rulebook()), PLAN_STYLES, 1, seed=1, funding=False)
    assert all(len(each.r) > 5 and each.r != honest.r and min(each.r) >= -1 for each in planners)


def test_an_author_with_mirrored_accounts_is_credited_with_the_best(season):
    honest = [career._replace(candidate_ever=False) for career in of(season, styles.Honest)]
    mirrors = [career._replace(candidate_ever=career.twin == 0) for career in of(season, styles.Mirror)]
    rows = calibration.authors([honest + mirrors] * 2)
    any_night = {name: calibration.share(group, "candidate_ever").mean for name, group in rows.items()}
    assert any_night == {"Honest": 0, "Mirrored, best of 2": 1 / 5, "Mirrored, best of 8": 1}


def test_the_error_of_a_share_counts_leagues_and_not_agents(season):
    # Two leagues, at 0% and 100%, give 50% ± 50% however many agents they hold.
    leagues = [[each._replace(candidate_ever=won) for each in of(season, styles.Honest)] for won in (False, True)]
    group = calibration.authors(leagues)["Honest"]
    assert calibration.row("Honest", group)[3] == "50 ± 50"


def test_a_recording_too_short_for_a_candidate_is_refused(tmp_path, capsys):
    (tmp_path / "BTCUSDT_1m.csv").write_text("time,open,high,low,close,volume\n1748736000000,100,102,99,101,7\n")
    with pytest.raises(SystemExit):
        calibration.main([str(tmp_path)])
    assert f"{tmp_path} has under 10 whole days" in capsys.readouterr().err
