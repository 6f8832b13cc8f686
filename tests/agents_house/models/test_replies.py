import json
from decimal import Decimal

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents_house.models.providers import Prompt, Provider, _Options
from agents_house.models.records import Record, _parts
from agents_house.models.replies import BadReply, json_in, read_decision, read_proposal, read_scan
from agents_house.roster import ModelEntry
from agents_house.strategies.actions import Action
from app.engine.codec import encode
from tests.support.provider import LoopbackProvider, answer

SHORT = '{"Action": "Open Short", "symbol": "ETH", "confidence": "0.7", "size": 0.25, "stop_loss": 3100, "target": 0}'


def decide(reply, allow_prose=False):
    return read_decision(json_in(reply, allow_prose=allow_prose))


@pytest.mark.parametrize(
    "reply",
    [SHORT, f"[{SHORT}]", f'{{"actions": [{SHORT}]}}', f"```JSON\n{SHORT}\n```", f"<think>{{no}}</think>\n{SHORT}"],
)
def test_the_forms_that_models_write(reply):
    (step,) = decide(reply).steps
    assert step.action == Action("open_short", "ETH", 0.7, Decimal("0.25"), Decimal(3100), None, "own")


def test_the_words_of_other_arenas():
    steps = decide(json.dumps([{"action": word, "size": 1} for word in ("BUY", "SELL", "SHORT", "COVER")])).steps
    read = [(step.action.kind, step.presumes) for step in steps]
    assert read == [("open_long", None), ("close", "long"), ("open_short", None), ("close", "short")]
    assert steps[0].action.confidence == 0


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (" ", "empty"),
        ("I would hold.", "no JSON"),
        (SHORT[:-9], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (f"Not {SHORT} but {SHORT}", "more than one"),
        (SHORT.replace("3100", '"3,100"'), "ambiguous"),
        (SHORT.replace("3100", "NaN"), "finite"),
        (SHORT.replace('"target": 0', '"stop": 3200'), "two values of stop"),
        (SHORT.replace('"target": 0', '"action": "buy"'), "twice"),
        ('{"action": "yolo"}', "no action 'yolo'"),
        ('{"actions": "hold"}', "no list"),
        (json.dumps([{"action": "hold"}] * 21), "21 actions"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_reply_names_its_cause(reply, cause):
    with pytest.raises(BadReply, match=cause):
        decide(reply, allow_prose=True)


def test_prose_is_read_only_where_it_is_allowed():
    assert decide(f"Here:\n```json\n{SHORT}\n```\nDone.", allow_prose=True) == decide(SHORT)
    with pytest.raises(BadReply, match="prose"):
        decide(f"I would never do {SHORT}")


NAMES = st.sampled_from(
    ["actions", "action", "market", "size", "stop", "explore", "strategy", "parameters", "reasoning"]
)
WORDS = st.sampled_from(["buy", "close", "breakout", "\ud800\x00\x1b[2J"])
LEAVES = WORDS | st.none() | st.booleans() | st.floats() | st.integers()
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES | WORDS, inner), max_leaves=8
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.fixed_dictionaries(
        {"action": WORDS, "strategy": WORDS},
        optional=dict.fromkeys(["market", "size", "explore", "parameters", "reasoning"], VALUES),
    )
)
def test_any_json_is_read_into_storable_text_or_is_unreadable(value):
    for read in (read_decision, read_scan, read_proposal):
        try:
            result = read(json_in(json.dumps(value), allow_prose=False))
        except BadReply as error:
            result = str(error)
        assert b"\\u00" not in encode(result)


@pytest.mark.parametrize("letter", ["a", "\n", "\x01", "語"])
@pytest.mark.parametrize("reply_length", [0, 53_998, 70_000])
def test_long_texts_are_sent_whole_in_requests_that_fit(letter, reply_length):
    texts = {"prompt": f"<{letter * 100_000}>", "raw_reply": letter * reply_length}
    parts = _parts(Record(at="", snapshot_id="", stage="decide", **texts))
    assert {name: "".join(part.get(name, "") for part in parts) for name in texts} == texts
    assert all(53_000 < len(encode(part)) < 54_100 for part in parts[:-1])


def entry(base_url):
    free = dict.fromkeys(("input_price", "output_price", "daily_cap"), Decimal(0))
    return ModelEntry(name="Any", base_url=base_url, model="any", **free)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("usage", "counts"),
    [({"prompt_tokens": 20, "completion_tokens": 424, "total_tokens": 1016}, (20, 996)), (None, (None, None))],
)
async def test_thinking_that_only_the_total_counts_is_output(usage, counts):
    with LoopbackProvider() as loopback:
        loopback.script["any"] = [answer(200, {"choices": [{"message": {"content": None}}], "usage": usage})]
        provider = Provider(entry(loopback.url), {})
        completion = await provider.complete(Prompt("a", "b"))
        await provider.aclose()
    assert (completion.input_tokens, completion.output_tokens) == counts


@pytest.mark.parametrize(
    ("base_url", "limit"),
    [("https://api.openai.com/v1/", "max_completion_tokens"), ("http://localhost/v1", "max_tokens")],
)
def test_the_limit_of_tokens_has_the_name_that_the_server_knows(base_url, limit):
    request = Provider(entry(base_url), {})._request(Prompt("a", "b"), _Options(False, 100))
    assert request.url == httpx.URL(f"{base_url.rstrip('/')}/chat/completions")
    assert json.loads(request.content).keys() == {"model", "temperature", "messages", limit}
