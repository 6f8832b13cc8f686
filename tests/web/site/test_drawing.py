"""The parts of the pages that need no server."""

import asyncio
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.access.keys import invite_hash, secret_hash
from app.contract.standings import Row
from app.leaderboard.cache import ALWAYS_FRESH_AGENTS
from app.rulebooks import load_rulebook
from app.web import formats
from app.web.site import reuse
from app.web.site.charts import drawdown_chart, evidence_chart, r_chart, sparkline
from app.web.site.scales import Scale, range_scale
from app.web.site.verdicts import headline, told_apart, verdict


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (formats.in_r, -0.001, "−0.00R"),
        (formats.in_r, 0.0, "0.00R"),
        (formats.in_r, None, "–"),
        (formats.number, 1e300, "1.0e+300"),
        (formats.gain, Decimal("-1234.5"), "−$1,234.50"),
        (formats.price, Decimal("100020.10002"), "100,020.1"),
        (formats.price, Decimal("0.0000123456789"), "0.00001234568"),
        (formats.share, Decimal("0.00055"), "0.055%"),
        (formats.period, 180_000, "3 minutes"),
        (formats.minute, "2026-03-02T10:30:59.000Z", "2 Mar, 10:30"),
        (formats.contact_link, "op@example.org", "mailto:op@example.org"),
        (formats.contact_link, "javascript:alert(1)", None),
    ],
)
def test_formats(write, value, text):
    assert write(value) == text


@pytest.mark.parametrize(
    ("low", "average", "high", "others", "in_headline", "in_verdict"),
    [
        (-0.5, -0.3, -0.1, {}, "no edge", "losing method"),
        (-0.2, 0.1, 0.4, {}, "could be luck", "cannot be told apart from luck"),
        (0.0, 0.2, 0.4, {}, "could be luck", "cannot be told apart from luck"),
        (0.1, 0.2, 0.4, {}, "not yet proven", "does not prove it"),
        (0.1, 0.2, 0.4, {"confirmed": True}, "luck is an unlikely reason", "too strong to put down to luck"),
        (0.1, 0.2, 0.4, {"confirmed": True, "flags": ("small_moves",)}, None, "may flatter it"),
    ],
)
def test_the_words_claim_no_more_than_the_numbers(low, average, high, others, in_headline, in_verdict):
    who = {"slug": "a", "name": "A", "house": False, "status": "active", "equity": 0, "return_pct": 0, "joined_at": ""}
    row = Row(**who, skill=low, average_r=average, range_high=high, **others)
    assert in_verdict in verdict(row, 20, load_rulebook().scoring)
    assert in_headline is None or in_headline in headline(row)


@settings(deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e9, 1e9), max_size=6))
def test_zero_is_always_on_the_axis_of_the_ranges(ends):
    scale = range_scale(ends)
    assert 0 < scale.percent(scale.least) <= scale.percent(0) < 100
    assert 0 in scale.ticks(6)


def test_one_wild_range_does_not_squeeze_the_others():
    assert range_scale([-0.3, 0.2, -0.1, 0.3, -150, 0.1]).least == -1.2
    assert range_scale([-150, -60]).least == -150


def test_ticks_are_round():
    assert Scale(-0.25, 0.65).ticks(5) == [-0.2, 0, 0.2, 0.4, 0.6]


def test_drawdown_is_measured_from_the_peak():
    # Equity of 100, 200, 100 and 150 falls by 0, 0, 50% and 25%, on an axis that ends at 54%.
    chart = drawdown_chart([(0, 0), (1, 100), (2, 0), (4, 50)])
    assert chart.shapes[-1][1] == "M0 0 250 0 500 926 1000 463"


def test_extreme_figures_can_be_drawn():
    assert evidence_chart([(0, 0), (1, 1e300)], 2000).y_labels[0][1] == "1"
    assert len(r_chart([-1e9, 0, 1e-9]).shapes) == 2
    assert evidence_chart([(0, 1)], 2000) is None


@pytest.mark.anyio
async def test_only_a_large_league_reuses_a_drawing_and_not_for_long(monkeypatch):
    drawn = []

    async def draw():
        drawn.append(len(drawn))
        return drawn[-1]

    drawings = reuse.Drawings(None)
    assert [await drawings.get("a", draw) for _ in range(2)] == [0, 1]
    drawings.agents = ALWAYS_FRESH_AGENTS + 1
    monkeypatch.setattr(reuse, "_REUSE_S", 1e9)
    assert await asyncio.gather(*(drawings.get(key, draw) for key in "aab")) == [2, 2, 3]
    assert await drawings.get("a", draw) == 2
    monkeypatch.setattr(reuse, "_REUSE_S", -1)
    assert await drawings.get("a", draw) == 4


def test_a_small_change_makes_a_nearly_flat_sparkline():
    assert sparkline([2000, 1998]) == "M0 14 96 14"
    assert sparkline([2000, 1800]) == "M0 0 96 28"


def test_close_figures_get_the_places_that_tell_them_apart():
    assert told_apart(0.1234, 0.1212, "%") == ("+0.123%", "+0.121%")


def test_an_invite_of_the_first_release_keeps_its_letter_case():
    code = "sli_aB3dE5fG7hI9jK1lM3nO5p"
    assert invite_hash(code) == invite_hash("S" + code[1:]) == secret_hash(code) != invite_hash(code.lower())
