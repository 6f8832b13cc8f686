"""Reading a reply's text into actions. BTC is at 100,000 and ETH at 4,000."""

import json
from decimal import Decimal as D
from functools import partial

import pytest

from agents_house.models.decisions import read_decision
from agents_house.models.extraction import BadReply
from agents_house.models.replies import read_proposal, read_reply, read_scan

BTC, ETH = "bybit:BTCUSDT", "bybit:ETHUSDT"
PRICES = {BTC: D(100_000), ETH: D(4000)}
FIELDS = {"action": "open_long", "market": "BTC", "confidence": 0.8, "size": 0.5, "stop": 98000}
ONE, HOLD = json.dumps(FIELDS), '{"actions": [{"action": "hold"}]}'
WHOLE = f'{{"actions": [{ONE}]}}'
TERMS = {"size": D("0.5"), "stop": 98000}
LONG, CLOSE = ("open_long", BTC, TERMS), ("close", ETH, {})


def decide(reply, allow_prose=True):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    return read_reply(text, partial(read_decision, prices=PRICES, held={ETH: "long"}), allow_prose=allow_prose)


def actions(decision):
    return [(step.action.kind, step.action.market, step.action.terms) for step in decision.steps]


@pytest.mark.parametrize(
    "reply",
    [
        ONE,
        f"[{ONE}]",
        f"\ufeff```JSON\n{ONE}\n```",
        f'{{"decisions": {{"BTC": {ONE}}}}}',
        f'{{"BTC": {{"trade_signal_args": {ONE.replace("action", "signal")}}}}}',
        f"<think>{HOLD}</think>\n{WHOLE}",
        f"<think>I end with </think>. Say {HOLD}</think>{WHOLE}",
        f"<Thinking>{HOLD} <reasoning>x</reasoning> {HOLD}</Thinking>{WHOLE}",
        f"[THINK]{HOLD}[/THINK]{WHOLE}",
        f"<thought_process>{HOLD}</thought_process>{WHOLE}",
        f"<inner_monologue>{HOLD}</inner_monologue><draft>{HOLD}</draft>{WHOLE}",
        f"◁think▷{HOLD}◁/think▷{WHOLE}",
        f"<|channel|>analysis<|message|>{HOLD}<|end|><|start|>assistant<|channel|>final<|message|>{WHOLE}",
        f'A draft: {{"actions": [{{"reasoning": "half a tho</think>{WHOLE}',
        f"Thinking...\n{HOLD}\n...done thinking.\n{WHOLE}",
        f"<|channel>thought\n{HOLD}<channel|>{WHOLE}",
        f"analysisMaybe {HOLD}assistantfinal{WHOLE}",
        f"```thinking\n{HOLD}\n```\n{WHOLE}",
        f'{{"output": [{WHOLE}]}}',
        json.dumps({"actions": f"[{ONE}]"}),
        ONE.replace("action", "type"),
        ONE.replace("open_long", "open_long_position"),
        '{"symbol": "BTC", "decision": {"action": "buy", "size": "0.5x"}, "stop": "~98,000 (the low, -2%)"}',
        f"{WHOLE}\n<reasoning>Not {HOLD}</reasoning>",
        json.dumps(FIELDS | {"reasoning": "No </think> or } or <think> ends me."}),
        json.dumps(FIELDS | dict.fromkeys(("target", "price", "leverage", "trail_pct"), None) | {"targets": []}),
        '{"Action": "Open Long", "Symbol": "btc/usdt", "confidence": "80%", "positionSize": 0.5, "stopLoss": "$98k"}',
        '{"action": "open", "side": "LONG", "coin": "BTC", "venue": "bybit", "size_pct": 50, "sl": "98.000,00"}',
    ],
    ids=lambda reply: reply[:24],
)
@pytest.mark.parametrize("allow_prose", [True, False])
def test_the_forms_that_even_the_strict_choice_reads(reply, allow_prose):
    decision = decide(reply, allow_prose)
    assert (actions(decision), decision.causes) == ([LONG], [])


@pytest.mark.parametrize(
    "reply",
    [
        f'With {{"rsi": 28}} and [1, 2] in mind: <decision>{WHOLE}</decision> Good luck {{really}}!',
        f'In the format {{"actions": [...]}}: {WHOLE}',
        f"{WHOLE}\nOnce more: {json.dumps(FIELDS | {'reasoning': 'Up.'})}",
        f"{WHOLE}}}",
        f"Positions: []\nFinal decision: {WHOLE}\nOpen orders: []",
        f"{WHOLE}\nFinal decision: hold ETH and buy BTC.",
        ONE.replace("}", ', "reasoning": "Price broke "resistance", so buy"}'),
        f'Given {{"symbol": "ETH", "signal": "bullish"}}: {WHOLE}',
        WHOLE.replace(":", "：").replace(",", "，"),
        repr({"actions": [FIELDS | {"target": None, "reverse": False, "reasoning": "It's up"}]}),
        WHOLE.replace('"', "“", 1).replace('":', "”:", 1),
        WHOLE.replace("0.5,", "50%, /* it's {half} */").replace("98000", "98,000 # the low\n"),
        WHOLE.replace("0.5,", '0.5 "reasoning": "The "big" one // at last",'),
        "{actions: [{action: open_long, market: bybit:BTCUSDT, confidence: 0.8, size: .5, stop: 98000,},],}",
    ],
    ids=lambda reply: reply[:24],
)
def test_prose_and_slips_of_syntax_are_read_unless_the_choice_is_strict(reply):
    assert actions(decide(reply)) == [LONG]
    with pytest.raises(BadReply, match=r"prose|not valid JSON"):
        decide(reply, allow_prose=False)


def test_one_action_a_line_is_one_decision_if_each_has_its_own_market():
    assert actions(decide(f'{ONE}\n{{"action": "close", "market": "ETH"}}')) == [LONG, CLOSE]
    assert actions(decide(f'1. BTC: {ONE}\n2. ETH: ```json\n{{"action": "close", "market": "ETH"}}```')) == [
        LONG,
        CLOSE,
    ]


def test_actions_in_blocks_of_their_own_are_one_decision():
    reply = (
        f'Buy BTC:\n```json\n{ONE}\n```\nAnd close the ETH long:\n```json\n{{"action": "close", "market": "ETH"}}```'
    )
    assert actions(decide(reply)) == [LONG, CLOSE]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"action": "hold", "stop": 3900}\nFinal decision: HOLD', [("hold", ETH, {"stop": 3900})]),
        ("Nothing stands out. <decision>[]</decision>", []),
        ({"decision": "hold", "actions": [{"action": "close"}]}, [CLOSE]),
        ({"signal": "neutral", "market_conditions": "calm", "cash_pct": 50, "actions": [FIELDS]}, [LONG]),
    ],
)
def test_a_hold_in_words_leaves_what_it_does_not_contradict(reply, expected):
    assert actions(decide(reply)) == expected


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"execute": False, "actions": [FIELDS]}, "'execute' is false"),
        ({"should_trade": "no", "trade": FIELDS}, "'should_trade' is false"),
        ({"only_if": "BTC closes above 101000", "decision": FIELDS}, "'only_if' may say when"),
        ({"dry_run": True, "actions": [FIELDS]}, "'dry_run' may say when"),
        ({"decision": FIELDS, "final_decision": {"action": "hold"}}, "conflict with the hold in 'final_decision'"),
        ({"decision": "hold", "trades": [FIELDS]}, "conflict with the hold in 'decision'"),
    ],
)
def test_a_condition_beside_the_actions_is_theirs(reply, cause):
    decision = decide(reply)
    assert (decision.steps, cause in decision.causes[0]) == ([], True)


@pytest.mark.parametrize(
    ("inside", "beside", "after"),
    [
        *(
            (fields, {}, "")
            for fields in (
                {"trend_alignment": "partial", "close_all": False},
                {"pnl_pct_of_equity": -0.4, "volume": "1.8x average", "exit": "RSI fell below 40"},
                {"comment": "limit further loss", "risk_reward_ratio": 2, "return_pct": 1, "triggered_by": "RSI"},
            )
        ),
        ({}, {"entry_conditions": "none met", "conditions": "choppy", "trigger": "RSI", "limit": "3 positions"}, ""),
        ({}, {"wait_for": "BTC to reclaim 101k", "should_trade": False, "verdict": "hold"}, ""),
        ({}, {}, "\nSOL final verdict: hold.\nNote: never mind the noise."),
        ({}, {}, "\nRemaining positions:\n```json\n[]\n```"),
    ],
)
def test_a_close_is_not_lost_to_words_that_only_describe(inside, beside, after):
    assert actions(
        decide(json.dumps({"actions": [{"action": "close", "market": "ETH"} | inside]} | beside) + after)
    ) == [CLOSE]


def test_nor_is_an_entry():
    described = FIELDS | {"rsi_zone": "oversold", "support_zone": "98000-98500", "size_type": "fraction"}
    assert actions(decide({"actions": [described], "verdict": "neutral", "conditions": "calm", "limit": "3"})) == [LONG]


def test_an_amount_or_a_limit_beside_the_list_is_its_actions():
    assert actions(decide({"actions": [{"action": "close"}], "fraction": 0.5})) == [("close", ETH, {"fraction": 0.5})]
    limit = TERMS | {"price": 99000, "type": "limit"}
    assert actions(decide({"actions": [FIELDS], "limit_price": 99000})) == [("open_long", BTC, limit)]


def test_only_a_share_beside_a_targets_price_is_taken_as_one():
    decision = decide(FIELDS | {"targets": [{"price": 102000, "gain_pct": 2}, {"price": 104000, "gain_pct": 4}]})
    assert actions(decision) == [("open_long", BTC, TERMS | {"targets": (102000, 104000)})]
    assert decision.causes == ["Not understood in open_long BTC: 'targets gain_pct'."]


@pytest.mark.parametrize(
    "which", [{"markets": ["BTC"]}, {"except": ["ETH"]}, {"side": "buy"}, {"venue": "hyperliquid"}]
)
def test_a_close_of_all_that_may_mean_only_some_is_dropped(which):
    decision = decide({"action": "close_all"} | which)
    assert (decision.steps, decision.causes[0].startswith("Dropped close_all")) == ([], True)


def test_a_market_named_beside_the_decision_is_not_replaced_by_the_one_held():
    for decision in ({"action": "close"}, [{"action": "close"}]):
        assert actions(decide({"symbol": "BTC", "decision": decision})) == [("close", BTC, {})]


@pytest.mark.parametrize("written", [{"action": "move_sl", "price": 3950}, {"action": "amend", "new_stop_price": 3950}])
def test_a_stop_is_moved(written):
    assert actions(decide(written)) == [("amend", ETH, {"stop": 3950})]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (" ", "empty"),
        (f"<think>{WHOLE}</think>", "only thinking"),
        (f"<think>Perhaps {WHOLE}", "cut off while"),
        (f"<|channel|>analysis<|message|>{WHOLE}", "cut off while"),
        (f"<|begin_of_thought|>{WHOLE}", "cut off while"),
        (f"<chain_of_thought>Perhaps {WHOLE}", "cut off while"),
        (f"{WHOLE}\nFunding is too high. Final answer:\n```json\n", "cut off before its final"),
        (f"Draft:\n```json\n[{ONE}]\n```\nToo little reward.\n```json\n[]\n```", "conflict"),
        (f"{WHOLE} <decision>[]</decision>", "conflict"),
        (f"{WHOLE}\n**Final decision:** HOLD", "conflict"),
        (f"{WHOLE} My final answer is no trade.", "conflict"),
        (f"{WHOLE} <answer>hold</answer>", "conflict"),
        (f'{WHOLE} Final: {{"verdict": "no trade"}}', "conflict"),
        (f'{ONE} Instead close ETH: {{"action": "close", "market": "ETH"}}', "conflict"),
        (f'<think mode="deep">{WHOLE}</think >No trade.', "no JSON"),
        (f"Thinking...\n{WHOLE}\n...done thinking.\nNo trade.", "no JSON"),
        (f"{WHOLE} Scratch that: I hold.", "takes its answer back"),
        (f'{ONE} OR {{"action": "close", "market": "ETH"}}', "conflict"),
        ('{"positions": []}', "no list"),
        ("I would buy.", "no JSON"),
        (WHOLE[:-1], "cut off"),
        (f"[{ONE},", "cut off"),
        (f'{WHOLE} No, rather {{"actions": [{{"act', "cut off"),
        (f'{WHOLE[:-3]}, "reasoning": "a }}]}} b', "cut off"),
        ('{"a":' * 30_000, "not valid JSON"),
        (WHOLE + " ." * 100_000, "over 200,000 characters"),
        ('{"a": 1} ' * 51, "more than 50"),
        (f"Either {WHOLE} or {HOLD}", "conflict"),
        (f'{ONE}\n{{"action": "hold"}}', "conflict"),
        (f"{ONE}\n{ONE.replace('98000', '97000')}", "conflict"),
        (f'{{"actions": [{ONE}], "actions": []}}', "twice"),
        (ONE.replace("}", ', "stop": 97000,}'), "change what it says"),
        (f'{{"rejected_ideas": [{ONE}]}}', "no list"),
        (f'{{"actions": [{ONE}, ...]}}', "no list"),
        ('{"action": "yolo"}', "action 'yolo' is not understood"),
        ('{"actions": "hold"}', "not a list"),
        (json.dumps([{"action": "hold"}] * 101), "101 actions"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_reply_names_its_cause(reply, cause):
    with pytest.raises(BadReply, match=cause):
        decide(reply)


@pytest.mark.parametrize(
    ("written", "terms"),
    [
        ({"limit_price": "99,000"}, {"price": 99000, "type": "limit"}),
        ({"entry_price": 99000}, {"price": 99000}),
        ({"limit_px": 99000}, {"price": 99000, "type": "limit"}),
        ({"entry": 101000}, {"price": 101000, "type": "breakout"}),
        ({"order_type": "STOP", "trigger_price": 101000}, {"price": 101000, "type": "breakout"}),
        ({"take_profit": [102000, "104,000"]}, {"targets": (102000, 104000)}),
        (
            {"targets": [{"price": 102000, "pct": 25}, {"price": 104000, "pct": 75}]},
            {"targets": (102000, 104000), "target_fractions": (D("0.25"), D("0.75"))},
        ),
        ({"plan": {"trail_pct": "1.5%", "max_hold": "4h"}}, {"trail_pct": D("1.5"), "max_hold": 14_400}),
        ({"stop": "2%", "size": "$1,000"}, {"stop": None, "stop_pct": 2, "size": None, "notional": 1000}),
        ({"order": {"type": "limit", "price": 99000}}, {"price": 99000, "type": "limit"}),
        ({"action": "limit_buy", "price": 99000}, {"price": 99000, "type": "limit"}),
        ({"entry": "market"}, {"type": "market"}),
        ({"price": 99000, "target": "4%"}, {"price": 99000, "target": 102960}),
        ({"tp1": 102000, "tp2": 104000}, {"targets": (102000, 104000)}),
        ({"take_profit": {"price": 104000}}, {"target": 104000}),
        ({"size": "0.05 BTC", "stop": "-2%"}, {"size": None, "qty": D("0.05"), "stop": None, "stop_pct": 2}),
        ({"size": "0,25"}, {"size": D("0.25")}),
        ({"size": None, "quantity": "100 USDT"}, {"size": None, "notional": 100}),
        ({"size": None, "position_size_usd": "5,000"}, {"size": None, "notional": 5000}),
        ({"trail_pct": "0.05%"}, {"trail_pct": D("0.05")}),
    ],
)
def test_an_entrys_terms(written, terms):
    decision = decide(FIELDS | written)
    expected = {name: value for name, value in (TERMS | terms).items() if value is not None}
    assert (actions(decision), decision.causes) == ([("open_long", BTC, expected)], [])


@pytest.mark.parametrize(
    ("written", "terms"),
    [
        ({"action": "partial_close", "close_percentage": 50}, {"fraction": D("0.5")}),
        ({"action": "close 50%"}, {"fraction": D("0.5")}),
        ({"action": "close", "amount": "50%"}, {"fraction": D("0.5")}),
        ({"action": "reduce", "portion": "1/4"}, {"fraction": D("0.25")}),
        ({"action": "Close Half"}, {"fraction": D("0.5")}),
        ({"action": "close", "size": "50%"}, {"fraction": D("0.5")}),
        ({"action": "close", "quantity": "half"}, {"fraction": D("0.5")}),
        ({"action": "sell", "quantity": 0.1}, {"qty": D("0.1")}),
        ({"action": "close", "units": 0.1}, {"qty": D("0.1")}),
        ({"action": "close", "type": "partial", "proportion": 0.5}, {"fraction": D("0.5")}),
        ({"action": "partial_close", "close_percentage": 100}, {"fraction": 1}),
        ({"action": "close", "coin": "ETH", "volume": "high", "exit_signal": "RSI 70", "gain": "3%"}, {}),
        ({"action": "close_all", "market": "ETH"}, {}),
        (
            {"action": "exit", "coin": "ETH", "stop": "junk", "confidence": "high", "entry_price": 3500, "pnl_pct": 3},
            {},
        ),
    ],
)
def test_a_close_and_its_amount(written, terms):
    assert actions(decide(written)) == [("close", ETH, terms)]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"action": "yolo"}, "action 'yolo' is not understood"),
        ({"action": None}, "is not understood"),
        ({"side": "short"}, "for a long position, and its side is short"),
        ({"stop": 0.02}, "'0.02', which is no price for a market at 100000"),
        ({"stop_loss": 97000}, "stop is given twice"),
        ({"symbol": "ETH"}, "market is given twice"),
        ({"stop": float("nan")}, "finite"),
        ({"target": "the moon"}, "target must be a number"),
        ({"size": None, "qty": "1,000"}, "ambiguous"),
        ({"stop": None, "stop_loss_pct": 0.02}, "could mean 0.02% or 2%"),
        ({"buy_zone": "98500-99000"}, "'buy_zone' may say when"),
        ({"size_type": "percent"}, "'size_type' may say when or how much"),
        ({"size": None, "qty": 100, "unit": "USD"}, "'unit' may say when or how much"),
        ({"action": "close", "size": None, "full_close": False}, "how much to close"),
        ({"action": "close", "size": None, "percent_of_current_position": 50}, "may say when or how much"),
        ({"execute": 0}, "'execute' is false"),
        ({"execute": "No"}, "'execute' is false"),
        ({"action": "reduce", "size": 10}, "percentage or a quantity"),
        ({"action": "partial_close", "size": None, "close_percentage": 1}, "1% or all"),
        ({"action": "close", "size": None, "close": "50%"}, "'close' may say when or how much"),
        ({"action": "close", "size": None, "volume": 0.1}, "'volume' may say when or how much"),
        ({"action": "close", "size": None, "close_type": "partial"}, "how much to close"),
        ({"action": "close", "size": None, "type": "partial"}, "how much to close"),
        ({"order_type": "stop_limit"}, "'stop_limit' is not understood"),
        ({"order_type": "market", "price": 99000}, "has a price to wait for"),
        ({"only_if": "RSI < 30"}, "'only_if' may say when"),
        ({"entry_zone": [98500, 99000]}, "'entry_zone' may say when"),
        ({"execute": False}, "'execute' is false"),
        ({"how": "limit at 99000"}, "'how' may say when"),
        ({"stop": "98000 (or 97000)"}, "stop must be a number"),
        ({"action": "close", "size": 50}, "percentage or a quantity"),
        ({"dry_run": True}, "'dry_run' may say when"),
        ({"action": "close", "size": "some"}, "fraction must be a number"),
        ({"action": "close", "size": None, "close_ratio": 0.5}, "'close_ratio' may say when or how much"),
        ({"action": "reduce", "size": None}, "how much to close"),
        ({"action": "close", "limit_price": 103000}, "set a target"),
    ],
)
def test_a_bad_action_is_dropped_with_its_cause_and_the_close_beside_it_stands(written, cause):
    decision = decide([FIELDS | written, {"action": "close", "market": "ETH"}])
    assert actions(decision) == [CLOSE]
    assert decision.causes[0].startswith("Dropped")
    assert cause in decision.causes[0]


def test_a_sum_is_not_repaired_into_its_first_number():
    decision = decide(f'[{ONE.replace("98000", "100000 * 0.98")}, {{"action": "close"}}, "and so on"]')
    assert actions(decision) == [CLOSE]
    assert "not '100000 * 0.98'" in decision.causes[0]
    assert "does not say what to do" in decision.causes[1]


def test_a_market_is_implied_only_if_nothing_else_could_name_one():
    assert actions(decide({"action": "close"})) == [CLOSE]
    assert actions(decide({"action": "close", "token": "BTC"})) == [("close", "", {})]


def test_a_label_always_fits_an_order():
    assert len(decide(FIELDS | {"strategy": "aB" * 99}).steps[0].action.strategy) == 64


def test_no_field_vanishes():
    hold = {"action": "hold", "stop": 3900, "target": "higher"}
    decision = decide({"actions": [FIELDS | {"leverage": 5, "risk": "low"}, hold], "mood": "calm", "reasoning": "Up."})
    assert (actions(decision), decision.reasoning) == ([LONG, ("hold", ETH, {"stop": 3900})], "Up.")
    assert decision.causes == [
        "Not understood in open_long BTC: 'leverage', 'risk'.",
        "Not used in hold: its target must be a number, not 'higher'.",
        "Not understood in the reply: 'mood'.",
    ]


def test_the_words_of_other_arenas():
    steps = decide([{"action": word} for word in ("BUY", "SELL", "SHORT", "COVER", "update_stop_loss", "WAIT")]).steps
    read = [(step.action.kind, step.presumes) for step in steps]
    assert read[:4] == [("open_long", None), ("close", "long"), ("open_short", None), ("close", "short")]
    assert (read[4:], steps[0].action.confidence) == ([("amend", None), ("hold", None)], 0)


def test_a_scan_and_a_proposal_are_found_in_the_same_way():
    assert read_reply("Hm.</think>Here: {'explore': ['ETH',]}", read_scan).explore == ["ETH"]
    proposal = read_reply('So {"strategy": "Mean Reversion", "parameters": {"reward": 3}}', read_proposal).strategy
    assert (proposal.name, proposal.reward) == ("mean-reversion", 3)
