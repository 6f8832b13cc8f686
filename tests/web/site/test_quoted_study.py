"""The rules page quotes the calibration study, and no other figures."""

import re

from tests.support.server import ROOT

STUDY = (ROOT / "docs/calibration.md").read_text()


def rows(start):
    """The cells of each table row that begins so, without their errors."""
    found = re.findall(rf"^\| {re.escape(start)}.*", STUDY, re.M)
    return [[cell.partition(" ±")[0].strip() for cell in row.strip("|").split("|")] for row in found]


def test_every_figure_is_the_studys():
    page = (ROOT / "app/web/site/templates/rules.html").read_text()
    sections = "".join(re.findall(r'<section[^>]*id="(?:timing|evidence)">(.*?)</section>', page, re.S))
    one_sided, [edge] = rows("Trending | One side"), rows("Trending | Real edge")
    unflagged = sorted((row[4] for row in one_sided), key=float)
    honest, honest_free, skilled = *rows("Honest, 90 nights")[:2], rows("Real edge, 90 nights")[0]
    assert edge[4] == edge[5]
    shares = (
        unflagged[0],
        unflagged[-1],
        max((row[5] for row in one_sided), key=float),
        edge[5],
        honest[3],
        honest_free[3],
    )
    expected = [*(f"{share}%" for share in shares), honest[-1], f"{skilled[1]}R", skilled[-1]]
    assert re.findall(r"[\d.]+%|\d+ of \d+|[+][\d.]+R", sections) == expected
