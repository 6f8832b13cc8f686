"""The checker on contests: random agents through cycles, splits and an end, and forgeries of what they booked."""

import copy
from collections import defaultdict
from decimal import Decimal

import pytest

from app.engine.money import plain
from app.engine.prices import Quote, Split
from app.rulebooks import load_rulebook
from tests.support.ledgers import as_lines, entries_in, rehashed, verify
from tests.support.random_league import TICK, RandomLeague
from tests.support.rig import recover

CUP = """
extends = "open"
name = "cup"
cycle_ms = 2000
fills = { price = "cycle", funding = false }
admission.invite_only = true
dates = { start = 2026-03-02, end = 2026-03-02T01:00:00Z }
"""
RATIOS = [(3, 2), (2, 3), (7, 3), (3, 7)]


class RandomContest(RandomLeague):
    def play_out(self):
        for turn in range(160):
            self.play(1, on_bars=False)
            if turn % 10 == 9:
                self._split(*RATIOS[turn // 10 % len(RATIOS)])
            self.engine.fix_cycle(self.now_ms)
        self.engine.tick(self.engine.rules.dates.end_ms)
        for market in self.prices:
            self.engine.close_out(market)
        self._record()

    def _split(self, new, old):
        self.now_ms += 500
        for key, price in self.prices.items():
            gap = self.engine.state.markets[key].gap_until(self.now_ms)
            recover(self.engine, gap, [], self.now_ms, [Split(key, self.now_ms, new, old)])
            self.prices[key] = bid = (price * old / new).quantize(TICK)
            self.engine.on_quote(Quote(key, self.now_ms, bid, bid + TICK), self.now_ms)


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contest")
    (rulebook := folder / "cup.toml").write_text(CUP)
    contest = RandomContest(seed=1, rules=load_rulebook(str(rulebook)))
    contest.play_out()

    def check(entries, rules=CUP):
        rulebook.write_text(rules)
        (path := folder / "ledger.jsonl").write_text(as_lines(rehashed(entries)))
        return verify(path, "--rulebook", rulebook)

    contest.check = check
    contest.entries = {agent: entries_in(text) for agent, text in contest.ledgers.items()}
    return contest


def test_whatever_a_contest_books_verifies(contest):
    for agent, entries in contest.entries.items():
        result = contest.check(entries)
        assert result.exit_code == 0, result.output
        assert f"Balance       {plain(contest.engine.state.accounts[agent].balance)}\n" in result.output
    text = "".join(contest.ledgers.values())
    kinds = ['"position.split"', '"order.split"', '"basis":"cycle"', '"basis":"quote"', '"exit_reason":"ended"']
    assert [kind for kind in kinds if kind not in text] == []


def fill_of(entry):
    return entry["data"].get("order", {}).get("fill", {})


def scale(holder, name):
    holder[name] = str(Decimal(holder[name]) * 2)


FORGERIES = {
    "qty": (lambda each: each["type"] == "position.split", lambda each: scale(each["data"], "qty")),
    "stop": (lambda each: each["type"] == "position.split", lambda each: scale(each["data"], "stop")),
    "in new shares": (lambda each: each["type"] == "order.split", lambda each: scale(each["data"]["order"], "price")),
    "more than a cycle old": (
        lambda each: "priced_ms" in fill_of(each),
        lambda each: fill_of(each).update(priced_ms=1),
    ),
    "time of fixing": (lambda each: "priced_ms" in fill_of(each), lambda each: fill_of(each).pop("priced_ms")),
}


@pytest.mark.parametrize("cause", FORGERIES)
def test_a_forgery_is_caught_at_its_entry(contest, cause):
    picks, forge = FORGERIES[cause]
    entries = copy.deepcopy(next(each for each in contest.entries.values() if any(map(picks, each))))
    forge(entry := next(filter(picks, entries)))
    result = contest.check(entries)
    assert (result.exit_code, f"entry {entry['seq']} " in result.output) == (1, True), result.output
    assert cause in result.output


def fill_after(contest, is_wanted):
    """A copy of a ledger, one of its fills at a cycle's price, and the fills before it in that market."""
    for entries in map(copy.deepcopy, contest.entries.values()):
        markets = defaultdict(list)
        for entry in filter(fill_of, entries):
            earlier, fill = markets[entry["data"]["order"]["market"]], fill_of(entry)
            if earlier and "priced_ms" in fill and is_wanted(earlier[-1], fill):
                return entries, fill, earlier
            earlier.append(fill)
    raise AssertionError("no ledger has such a fill")


def test_a_second_price_in_one_cycle_is_caught(contest):
    entries, fill, _ = fill_after(contest, lambda last, fill: last.get("priced_ms") == fill["priced_ms"])
    scale(fill, "bid")
    assert "its cycle's price is" in contest.check(entries).output


def test_going_back_to_a_price_from_before_a_live_fill_is_caught(contest):
    entries, fill, earlier = fill_after(contest, lambda last, _: "priced_ms" not in last)
    fill["priced_ms"] = earlier[-1]["at_ms"] - 1
    assert "before a live fill" in contest.check(entries).output


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("start = 2026-03-02", "start = 2026-03-02T00:30:00Z", "before the start"),
        ("T01:00:00Z", "T00:00:10Z", "after the end"),
        ('"cycle"', '"book"', "nothing fills at a cycle's price"),
    ],
)
def test_a_ledger_is_held_to_its_rulebooks_dates_and_fills(contest, old, new, cause):
    result = contest.check(contest.entries[1], CUP.replace(old, new))
    assert (result.exit_code, cause in result.output) == (1, True), result.output
