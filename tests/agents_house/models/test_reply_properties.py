"""Seeded replies, dressed as models dress them and then damaged: no traceback, and no trade that the text lacks."""

import json
import random
import re
from decimal import Decimal
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents_house.models import vocabulary
from agents_house.models.decisions import read_decision
from agents_house.models.extraction import BadReply
from agents_house.models.replies import read_proposal, read_reply, read_scan
from agents_house.strategies.actions import Held, Portfolio, Waiting
from agents_house.strategies.vetting import Guardrails, vet
from app.engine.codec import encode

PRICES = {"bybit:BTCUSDT": Decimal(100_000), "bybit:ETHUSDT": Decimal(4000), "bybit:SOLUSDT": Decimal(200)}
# Only a withdrawn draft names this market.
DRAFT = '{"actions": [{"action": "open_short", "market": "DOGE", "confidence": 1, "size": 9, "stop": 0.3}]}'
READ = partial(read_decision, prices=PRICES | {"bybit:DOGEUSDT": Decimal("0.2")})
REASONS = ["Up.", "It's {not} a [trap]", 'He said "go"', "50% // of #1", "涨势", "Two\nlines", "a }]} b"]
SEEDS = range(3)


def some_actions(rng):
    actions = []
    for market in rng.sample(sorted(PRICES), rng.randint(1, 3)):
        action = {"action": rng.choice(["open_long", "open_short", "close", "amend"]), "market": market}
        if action["action"] == "close":
            action["fraction"] = rng.choice([0.25, 0.5, 1])
        else:
            action["stop"] = round(float(PRICES[market]) * rng.uniform(0.9, 1.1), 1)
        if action["action"].startswith("open"):
            action["size"] = rng.randint(1, 99) / 100
        actions.append(action | {"reasoning": rng.choice(REASONS)})
    return actions


def dressed(rng, actions):
    """What comes before the decision, the decision, and what comes after."""
    value = rng.choice([actions, {"actions": actions}, {each["market"]: each for each in actions}])
    text = json.dumps(value, indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)
    for pattern, slip in [
        (r'"(\s*}\s*(,\s*[{"]|[]}]\s*}?$))', r'",\1'),
        (r'(USDT",)', "\\1 // it's {this}\n"),
        (r'"(\w+)":', r"\1:"),
    ]:
        if rng.random() < 0.3:
            text = re.sub(pattern, slip, text)
    thinking = rng.choice(["", f"<think>{DRAFT}</think>", f"Maybe {DRAFT} No.\n</think>\n"])
    before, after = rng.choice([("", ""), ("```json\n", "\n```"), ("MACD is [-2, 1], so: ", " Good luck :}")])
    return thinking + before, text, after


def stated(actions):
    numbers = (
        {name: Decimal(str(each[name])) for name in ("fraction", "stop", "size") if name in each} for each in actions
    )
    return [(each["action"], each["market"], terms) for each, terms in zip(actions, numbers, strict=True)]


def read(text):
    try:
        return [(step.action.kind, step.action.market, step.action.terms) for step in read_reply(text, READ).steps]
    except BadReply:
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reply_gives_its_decision_and_a_cut_off_one_gives_none(seed):
    rng = random.Random(seed)
    for _ in range(60):
        actions = some_actions(rng)
        before, text, after = dressed(rng, actions)
        assert read(before + text + after) == stated(actions), text
        for cut in rng.sample(range(len(text)), 8):
            assert read(before + text[:cut]) is None, text[:cut]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_reply_gives_no_action_or_figure_that_it_does_not_hold(seed):
    rng, readable = random.Random(seed), 0
    for _ in range(150):
        before, text, after = dressed(rng, some_actions(rng))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *"{}[]\"':,\\#* \n\x00"]) + text[at + rng.randint(0, 2) :]
        found = read(before + text + after)
        readable += bool(found)
        # A comma or a space may join or divide digits, and a figure over 1 may be a percentage.
        digits = re.sub(r"[\s,.'\x00]", "", text)
        for kind, market, terms in found or ():
            assert "DOGE" not in market, text
            assert kind.split("_")[-1] in text or kind == "close", text
            assert all(str(each).replace(".", "").strip("0") in digits for each in terms.values()), text
    assert readable > 30


WORDS = st.sampled_from(
    [*("buy", "close", "amend", "add", "cancel", "hold", "alert", "BTC", "limit", "breakout"), "ord_1"]
)
TEXTS = st.sampled_from(["98,000", "50%", "-1", "1e14", "4h", "\ud800\x00\x1b[2J"])
LEAVES = (
    WORDS | TEXTS | st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from([0.5, 98_000, 102_000])
)
NAMES = st.sampled_from(sorted({*vocabulary.FIELDS.values(), "actions", "plan", "explore", "parameters", "\x00"}))
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=4)
PORTFOLIO = Portfolio(
    Decimal(2000),
    {"bybit:BTCUSDT": Held("pos_1", "long", Decimal("0.01"), Decimal(99_000), Decimal(97_000), 0)},
    Decimal(9000),
    3,
    (Waiting("ord_1", "bybit:ETHUSDT", "long", Decimal(1), Decimal(3900), Decimal(3800)),),
)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(WORDS, st.dictionaries(NAMES, VALUES, max_size=4))
def test_any_json_is_read_and_vetted_into_storable_text_or_is_unreadable(verb, fields):
    value = {"action": verb, "market": "BTC", "confidence": 1, "strategy": "breakout"} | fields
    for reader in (READ, read_scan, read_proposal):
        try:
            result = read_reply(json.dumps(value), reader)
        except BadReply as error:
            result = str(error)
        if hasattr(result, "steps"):
            result = result, vet([step.action for step in result.steps], PORTFOLIO, PRICES, Guardrails())
        assert b"\\u00" not in encode(result)
