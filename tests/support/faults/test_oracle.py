"""The fault run's oracle, on ledgers that are right and on ledgers with a planted error."""

from datetime import UTC, datetime
from decimal import Decimal
from math import inf

import pytest

from tests.support.faults.oracle import Gap, Tick, Truth, judge

MARKET = "bybit:SIMUSDT"
# A spike through a stop at 49 in the third minute, and another in the sixth.
SPIKES = {0: "50", 130_000: "48.5", 130_005: "50", 310_000: "48", 310_005: "50"}
GAP = Gap("bybit", 125_000, 140_000)


def entry(kind, at_ms, **data):
    return {"seq": 1, "type": kind, "at": datetime.fromtimestamp(at_ms / 1000, UTC).isoformat(), "data": data}


def filled(at_ms, side, intent, price, kind="market", qty="2", stop=None, recovered=False):
    fill = {"at_ms": at_ms, "bid": price, "ask": price, "recovered": recovered}
    order = {"position_id": "pos", "market": MARKET, "side": side, "intent": intent, "type": kind, "qty": qty}
    return entry("order.filled", at_ms, order=order | {"stop": stop, "fill": fill})


def bought(at_ms=1000, stop="49"):
    return filled(at_ms, "buy", "entry", "50", stop=stop)


def stopped(at_ms, price, **fields):
    return filled(at_ms, "sell", "exit", price, "stop", **fields)


def closed(at_ms):
    return filled(at_ms, "sell", "exit", "50")


def amended(at_ms, stop, **fields):
    return entry("position.amended", at_ms, position_id="pos", stop=stop, **fields)


def marked(at_ms):
    return entry("trade.finished", at_ms, trade={"id": "pos", "unwatched": True})


def funded(settled_ms, qty="2", rate="0.0001"):
    return entry("funding.booked", settled_ms + 3000, position_id="pos", settled_ms=settled_ms, qty=qty, rate=rate)


def verdict(entries, bids=SPIKES, gaps=(GAP,), settled_ms=(), spread="0.01"):
    path = [Tick(at_ms, Decimal(bid), Decimal(bid) + Decimal(spread)) for at_ms, bid in sorted(bids.items())]
    rates = dict.fromkeys(settled_ms, Decimal("0.0001"))
    return judge(entries, Truth({MARKET: path}, {MARKET: rates}, list(gaps), now_ms=600_000))


def assert_finds(verdict, words):
    assert len(verdict.findings) == (words is not None), verdict.findings
    assert all(words in finding for finding in verdict.findings), verdict.findings


STOPS = {
    "filled at the quote": ([bought(), stopped(130_000, "48.5")], None),
    "filled from the bar, at its end": ([bought(), stopped(179_999, "49", recovered=True)], None),
    "filled from the bar, at the gap's end": ([bought(), stopped(135_000, "49", recovered=True)], None),
    "never reached": ([bought(stop="47")], None),
    "closed before": ([bought(), closed(129_000)], None),
    "moved away before": ([bought(), amended(100_000, "47")], None),
    "set after": ([bought(stop="47"), amended(320_000, "49")], None),
    "moved after, and put back for late bars": (
        [bought(), amended(440_000, "47"), amended(450_000, "49"), stopped(179_999, "49", recovered=True)],
        None,
    ),
    "still open": ([bought()], "crossed at 130000, and it never filled"),
    "only touched": ([bought(stop="48")], "crossed at 310000, and it never filled"),
    "closed after": ([bought(), closed(200_000)], "never filled"),
    "moved away after": ([bought(), amended(200_000, "47")], "never filled"),
    "filled at a later crossing": ([bought(), stopped(310_000, "48")], "filled only at 310000"),
    "filled from a later bar": ([bought(), stopped(359_999, "49", recovered=True)], "filled only at"),
    "filled for nothing": ([bought(), stopped(100_000, "49")], "had not reached 49"),
    "filled from a bar for nothing": ([bought(), stopped(119_999, "49", recovered=True)], "had not reached 49"),
    "filled by a price from before it was set": (
        [bought(131_000), stopped(179_999, "49", recovered=True)],
        "had not reached 49",
    ),
    "filled worse than any price": ([bought(), stopped(179_999, "48", recovered=True)], "could not have got"),
    "filled better than the stop": ([bought(), stopped(179_999, "49.5", recovered=True)], "could not have got"),
    "filled at the stop, though the quote was past it": ([bought(), stopped(130_000, "49")], "could not have got"),
    "filled from a late bar, after a part was sold": (
        [bought(), filled(440_000, "sell", "exit", "50", qty="1"), stopped(440_000, "49", recovered=True, qty="1")],
        None,
    ),
}


@pytest.mark.parametrize(("entries", "words"), STOPS.values(), ids=STOPS)
def test_a_stop_fills_when_it_is_crossed_and_only_then(entries, words):
    assert_finds(verdict(entries), words)


def test_a_later_quote_of_the_same_minute_will_do_only_for_a_crossing_in_a_gap():
    entries, bids = [bought(), stopped(150_000, "48")], SPIKES | {150_000: "48"}
    assert_finds(verdict(entries, bids), None)
    assert_finds(verdict(entries, bids, gaps=()), "filled only at 150000")


def test_a_short_is_stopped_by_the_ask():
    sold, bids = filled(1000, "sell", "entry", "50", stop="51"), {0: "50", 130_000: "50.99"}
    assert_finds(verdict([sold], bids), "never filled")
    assert_finds(verdict([sold], bids, spread="0.005"), None)
    assert_finds(verdict([sold, filled(130_000, "buy", "exit", "51", "stop")], bids), None)


LOST = GAP._replace(is_lost=True)
NEVER_CAME = {"unwatched": {"from_ms": 125_000, "to_ms": 140_000}}
MARKS = {
    "ended while bars were owed": ([bought(), closed(450_000), marked(450_000)], GAP._replace(to_ms=500_000), None),
    "the bars never came": ([bought(), amended(500_000, "49", **NEVER_CAME)], GAP._replace(to_ms=inf), None),
    "the venue no longer had the bars": ([bought(), amended(500_000, "49", **NEVER_CAME)], LOST, None),
    "entered after a gap without bars": (
        [bought(200_000), amended(500_000, "49", **NEVER_CAME)],
        LOST,
        "no gap explains",
    ),
    "set within the gap's bar": ([bought(121_000), closed(200_000), marked(200_000)], GAP, None),
    "the bars came in time": ([bought(), closed(200_000), marked(200_000)], GAP, "no gap explains"),
    "open, and the bars came": ([bought(), amended(500_000, "49", **NEVER_CAME)], GAP, "no gap explains"),
    "set within a bar that did not reach it": (
        [bought(121_000, "47"), closed(200_000), marked(200_000)],
        GAP,
        "no gap explains",
    ),
    "ended before the gap": ([bought(), closed(100_000), marked(100_000)], GAP, "no gap explains"),
    "a gap at another venue": ([bought(), closed(135_000), marked(135_000)], Gap("other", 0, inf), "no gap explains"),
}


@pytest.mark.parametrize(("entries", "gap", "words"), MARKS.values(), ids=MARKS)
def test_a_mark_excuses_a_stop_only_if_a_gap_explains_it(entries, gap, words):
    found = verdict(entries, gaps=[gap])
    assert_finds(found, words)
    assert found.counts["marked unwatched"] == 1


HALF_SOLD = filled(50_000, "sell", "exit", "50", qty="1")
FUNDING = {
    "booked once": ([funded(60_000)], None),
    "booked on what was left": ([HALF_SOLD, funded(60_000, qty="1")], None),
    "closed before": ([closed(50_000)], None),
    "booked after the trade ended": ([closed(70_000), funded(60_000)], None),
    "lost": ([], "no funding for 60000"),
    "lost after the trade ended": ([closed(70_000)], "no funding for 60000"),
    "doubled": ([funded(60_000), funded(60_000)], "2 times"),
    "at another rate": ([funded(60_000, rate="0.0002")], "not published"),
    "never settled": ([funded(60_000), funded(90_000)], "not published"),
    "on the whole size": ([HALF_SOLD, funded(60_000)], "did not hold"),
    "when it was closed": ([closed(50_000), funded(60_000)], "did not hold"),
}


@pytest.mark.parametrize(("entries", "words"), FUNDING.values(), ids=FUNDING)
def test_a_settlement_is_booked_once_for_what_was_held(entries, words):
    assert_finds(verdict([bought(stop="40"), *entries], settled_ms=[500, 60_000]), words)


def test_nothing_is_dated_in_the_future():
    assert_finds(verdict([bought(stop="40"), closed(660_000)]), "60 s in the future")
