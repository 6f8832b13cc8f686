import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from app.cli.score import score
from app.cli.score.file import read_trades
from tests.support.scoring import naive_draws, naive_evidence, naive_range

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    league = typer.Typer()
    league.command()(score)

    def run(text, *options):
        (tmp_path / "trades.csv").write_text(text)
        return CliRunner().invoke(league, [str(tmp_path / "trades.csv"), *options], catch_exceptions=False)

    return run


def assert_same_row(found, expected):
    assert found.pop("flags") == expected.pop("flags")
    assert found == pytest.approx(expected, abs=1e-9)


def test_reference_vectors(run, shared):
    for case in json.loads((shared / "score_vectors.json").read_text())["cases"]:
        text = "opened_at,closed_at,r\n" + "\n".join(map(",".join, case["trades"]))
        assert_same_row(json.loads(run(text, "--json").stdout), case["expected"])


def test_the_worked_example(run, tmp_path):
    page = (ROOT / "scoring.md").read_text(encoding="utf-8").partition("## Worked example")[2]
    text, row = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("csv", "json"))
    row = json.loads(row)
    assert_same_row(json.loads(run(text, "--json").stdout), dict(row))

    days = {}
    for _, closed_at, r in (line.split(",") for line in text.splitlines()[1:]):
        days.setdefault(closed_at[:10], []).append(r)
    low, high = naive_range(list(days.values()))
    expected = (float(low), float(high), naive_evidence([*read_trades(tmp_path / "trades.csv").finished]))
    assert (row["skill"], row["range_high"], row["evidence"]) == pytest.approx(expected, abs=1e-9)
    assert f"picks days {str(naive_draws(len(days), 1)[0])[1:-1]}" in page


def test_words_explain_flags_and_what_is_missing(run):
    output = run("closed_at,r\n" + "2026-03-02,0.5\n" * 15).stdout
    for expected in ("+0.500000 to +0.500000", "Trader", "needs opened_at", "provisional: Trades finished on fewer"):
        assert expected in output
    assert "still sampling, with 0 of 15 trades" in run("closed_at,r\n").stdout


def test_an_open_trade_loses_its_stake_and_notes_stay_out_of_the_json(run):
    result = run("opened_at,closed_at,r\n2026-03-02,2026-03-02,0\n2026-03-02 10:00,,\n2026-03-09,,\n", "--json")
    row = json.loads(result.stdout)
    assert row["trades"] == 1
    assert row["evidence"] == pytest.approx(1 - sum(f * (1 - f) for f in (0.025, 0.05, 0.1, 0.2)) / 4)
    assert "line 3" in result.stderr


def test_a_bad_file_is_a_message_and_exit_1(run):
    result = run("closed_at,r\n01/02/2026,1\n", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "line 2: closed_at is '01/02/2026'" in result.stderr


def test_importing_the_command_leaves_numpy_alone():
    check = "import sys, app.cli.score; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=False).returncode == 0
