"""The shipped rulebooks, an operator's own, and what a store makes of their dates."""

import re
from decimal import Decimal as D

import pytest

from app.clock import Clock
from app.engine.times import DAY_MS, HOUR_MS, from_rfc3339
from app.rulebooks import RulebookError, load_rulebook, shipped_rulebooks
from app.settings import SetupError
from app.store.identity import LIVE_PRICES, Identity, check_fits
from tests.support.server import ROOT

CUP = 'extends = "season"\nname = "cup"\n'
GUIDE = (ROOT / "docs/rulebooks.md").read_text()


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (path := tmp_path / "my-cup.toml").write_bytes(text.encode(encoding))
        return load_rulebook(str(path))

    return load


@pytest.mark.parametrize(
    ("name", "capital", "leverage", "cycle_ms", "fee", "figure", "min_days", "markets"),
    [
        ("hold-challenge", 100_000, 4, 180_000, "0", "cost_adjusted_excess", 7, {"kraken": 2}),
        ("season", 10_000, 1, 6 * HOUR_MS, "0.001", "return", 0, {"yahoo": 49, "binance": 21, "hyperliquid": 17}),
    ],
)
def test_the_shipped_contests(name, capital, leverage, cycle_ms, fee, figure, min_days, markets):
    rules = load_rulebook(name)
    assert (rules.capital, rules.limits.leverage, rules.ranking.figure) == (capital, leverage, figure)
    assert (rules.cycle_ms, rules.scoring.mark_interval_ms, rules.ranking.min_days) == (cycle_ms, cycle_ms, min_days)
    assert {venue: len(each.symbols) for venue, each in rules.venues.items()} == markets
    assert {(each.taker_fee, each.maker_fee, each.slippage) for each in rules.venues.values()} == {(D(fee), D(fee), 0)}
    assert (rules.fills.price, rules.fills.funding, rules.admission.invite_only) == ("cycle", False, True)
    assert {rules.limits.position_risk, rules.limits.total_risk, rules.limits.daily_loss} == {None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", shipped_rulebooks())
def test_a_copy_saved_on_windows_is_the_same_rulebook(load, name, encoding):
    text = (ROOT / f"app/rulebooks/{name}.toml").read_text().replace("\n", "\r\n")
    assert load(text, encoding) == load_rulebook(name)


def test_the_guides_example_changes_only_what_it_names(load):
    rules = load(re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1])
    assert (rules.edition, rules.capital, rules.dates.days) == ("spring-cup/1", 25_000, None)
    assert rules.dates.end_ms == from_rfc3339("2027-03-26T20:00:00Z")
    assert (rules.limits.position_risk, rules.limits.idle_days, rules.limits.leverage) == (D("0.05"), None, 1)
    assert list(rules.venues) == ["binance", "yahoo"]
    assert (rules.venues["yahoo"].symbols, rules.venues["yahoo"].context) == (("AAPL", "MSFT", "BRK-B"), ("SPY",))


def test_the_guide_names_every_key():
    rules = load_rulebook("season")
    values = [rules, rules.venues["yahoo"], *(getattr(rules, name) for name in rules.__struct_fields__)]
    keys = {key for value in values for key in getattr(value, "__struct_fields__", ())}
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", GUIDE)] == []


@pytest.mark.parametrize(
    "start", ["2027-03-01", '"2027-03-01"', "2027-03-01 00:00:00", "2027-03-01T01:00:00+01:00", '"2027-03-01T00:00Z"']
)
def test_a_start_is_read_in_each_spelling_and_the_days_count_from_it(load, start):
    dates = load(f"{CUP}[dates]\nstart = {start}").begun_at(0).dates
    assert (dates.start_ms, dates.end_ms) == tuple(from_rfc3339(f"2027-03-{day}T00:00:00Z") for day in ("01", "29"))


def test_without_a_start_the_days_count_from_the_first_cycle_and_a_restart_does_not_move_them():
    rules = load_rulebook("season")
    stored = rules.begun_at(from_rfc3339("2020-05-04T07:15:00Z"))
    start_ms = from_rfc3339("2020-05-04T06:00:00Z")
    assert (stored.dates.start_ms, stored.dates.end_ms) == (start_ms, start_ms + 28 * DAY_MS)
    check_fits(Identity(stored, LIVE_PRICES), Identity(rules, LIVE_PRICES), Clock().now_ms())


def test_a_contest_that_has_ended_cannot_be_extended(load):
    stored = load(f"{CUP}dates = {{ end = 2020-01-01 }}")
    longer = load(f"{CUP}version = 2\ndates = {{ end = 2060-01-01 }}")
    with pytest.raises(SetupError, match="ended at 2020-01-01"):
        check_fits(Identity(stored, LIVE_PRICES), Identity(longer, LIVE_PRICES), Clock().now_ms())


MISTAKES = {
    "": "name is missing",
    'extends = "seasn"': "one of: hold-challenge, open, season, or an edition such as open/1. Did you mean season?",
    'extends = ["season"]': "extends is ['season']",
    'extends = "season"': "name is missing",
    CUP + "capitol = 5": "capitol is not a key. Did you mean capital?",
    CUP + "leverage = 2": "It belongs under [limits].",
    CUP + "[limits]\ncapital = 5": "limits.capital is not a key. It belongs at the top of the file",
    CUP + "capital = 10,000": "line 3",
    CUP + 'capital = "$10,000"': "capital is '$10,000', and must be a number from 1 to",
    CUP + "capital = -1": "capital is -1",
    CUP + "capital = nan": "capital is NaN",
    CUP + "capital = true": "capital is true",
    CUP + "capital = 1e999999": "capital is 1E+999999",
    CUP + "capital = false": "capital is missing",
    CUP + "cycle_ms = 1500.5": "cycle_ms is 1500.5, and must be a whole number",
    CUP + "cycle_ms = 72_000_000": "at most half a day",
    CUP + "limits = 3": "limits is 3, and must be a table",
    CUP + 'venues.yahoo.taker_fee = "0.1%"': "for 0.1%, write 0.001",
    CUP + "venues.yaho.symbols = []": "'yaho' is not a venue. Did you mean yahoo?",
    CUP + 'venues.yahoo.symbols = "AAPL"': "must be a list",
    CUP + 'venues.yahoo.symbols = ["AAPL, MSFT"]': "an item of venues.yahoo.symbols is 'AAPL, MSFT'",
    CUP + 'venues.binance.symbols = ["ETH/USDT"]': "venues.binance is 'ETH/USDT', and must be a pair as binance writes",
    CUP + 'venues.binance.context = ["BTC"]': "a market of venues.binance is 'BTC'",
    'extends = "hold-challenge"\nname = "cup"\nvenues.kraken.symbols = ["btc/usd"]': 'such as "ETH/USD"',
    CUP + 'venues.kraken.symbols = ["BTC/USD"]': "venues.kraken.taker_fee is missing. A venue needs taker_fee,",
    'extends = "hold-challenge"\nname = "cup"\nvenues.kraken.symbols = ["BTC/USD"]': "no venue has ETH, so nobody",
    CUP + "venues.yahoo.symbols = false": "venues.yahoo.symbols is missing",
    CUP + "venues.hyperliquid.symbols = []": "venues.hyperliquid.symbols is empty",
    CUP + "venues = { yahoo = false, binance = false, hyperliquid = false }": "at least one table",
    CUP + 'ranking.figure = "returns"': "Did you mean return?",
    CUP + 'fills.funding = "no"': "true or false, without quotes",
    CUP + "admission.invite_only = false": "can beat a cycle's price",
    CUP + 'dates.start = "03/01/2027"': "dates.start is '03/01/2027', and must be a date",
    CUP + "dates.start = 12:00:00": "dates.start is 12:00:00",
    CUP + "dates = { start = 2027-03-01, end = 2027-02-01 }": "later than dates.start",
    CUP + "dates = { end = 2027-03-01, days = 3 }": "Take one of them out",
}


@pytest.mark.parametrize("text", MISTAKES, ids=lambda text: text.removeprefix(CUP))
def test_a_mistake_is_named_with_its_file(load, text):
    with pytest.raises(RulebookError, match=rf"my-cup\.toml is wrong: .*{re.escape(MISTAKES[text])}"):
        load(text)


def test_the_guides_error_is_the_one_given(load):
    with pytest.raises(RulebookError) as caught:
        load(f"{CUP}limits.position_risk = 5")
    assert str(caught.value).partition("my-cup.toml")[2] in GUIDE


def test_a_file_that_cannot_be_read_says_why(load, tmp_path):
    with pytest.raises(RulebookError, match="not in UTF-8"):
        load(f'{CUP}title = "Café"', "cp1252")
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(RulebookError, match="Give a file or one of: hold-challenge, open, season"):
            load_rulebook(str(path))
