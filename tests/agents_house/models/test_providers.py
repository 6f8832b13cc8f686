"""Requests to a loopback provider, what its answers mean, and `league-house check`."""

import json
import re
from contextlib import aclosing
from decimal import Decimal

import httpx
import jsonschema
import pytest
from typer.testing import CliRunner

from agents_house.models.completions import ProviderError, completion_in
from agents_house.models.decisions import read_decision
from agents_house.models.formats import decision_format, decision_schema
from agents_house.models.providers import Prompt, Provider, _Options
from agents_house.roster import ModelEntry
from app.cli.house import house
from tests.support.provider import LoopbackProvider, answer

BTC = "bybit:BTCUSDT"
SCHEMA = decision_schema([BTC])
PROMPT = Prompt("a", "b", SCHEMA)


def entry(base_url="http://localhost/v1", **fields):
    free = dict.fromkeys(("input_price", "output_price", "daily_cap"), Decimal(0))
    return ModelEntry(name="Any", base_url=base_url, model="any", **free, **fields)


def body_of(**fields):
    return json.loads(Provider(entry(**fields), {})._request(PROMPT, _Options(True, 100)).content)


@pytest.fixture(scope="module")
def shared_provider():
    with LoopbackProvider() as provider:
        yield provider


@pytest.fixture
def loopback(shared_provider):
    shared_provider.requests.clear()
    return shared_provider


def test_each_api_gets_the_options_in_its_own_words():
    chat = body_of(temperature=0, seed=7, reasoning_effort="low", extra_body={"top_p": 0.5})
    assert (chat["temperature"], chat["seed"], chat["reasoning_effort"], chat["top_p"]) == (0, 7, "low", 0.5)
    wanted = {"name": "reply", "strict": True, "schema": SCHEMA}
    assert chat["response_format"] == {"type": "json_schema", "json_schema": wanted}
    assert body_of().keys() == {"model", "temperature", "messages", "max_tokens", "response_format"}

    messages = body_of(api="anthropic", reasoning_effort="high", extra_body={"output_config": {"more": 1}})
    unbounded = json.loads(re.sub(r', "max(Items|Length)": \d+', "", json.dumps(SCHEMA)))
    wanted = {"effort": "high", "format": {"type": "json_schema", "schema": unbounded}, "more": 1}
    assert (messages["thinking"], messages["output_config"]) == ({"type": "adaptive"}, wanted)
    assert body_of(api="anthropic", reasoning_effort="none")["thinking"] == {"type": "disabled"}


def test_openai_has_its_own_name_for_the_limit_of_tokens():
    request = Provider(entry("https://api.openai.com/v1/"), {})._request(PROMPT, _Options(False, 100))
    assert request.url == httpx.URL("https://api.openai.com/v1/chat/completions")
    assert json.loads(request.content).keys() == {"model", "temperature", "messages", "max_completion_tokens"}


def blank(schema):
    """The emptiest value that fits, with each plan spelt out."""
    schema = schema.get("anyOf", [schema])[-1]
    if schema["type"] == "object":
        assert (schema["required"], schema["additionalProperties"]) == (list(schema["properties"]), False)
        return {name: blank(each) for name, each in schema["properties"].items()}
    return schema.get("enum", [{"number": 0, "string": "", "boolean": False, "array": []}[schema["type"]]])[0]


@pytest.mark.parametrize("kind", SCHEMA["properties"]["actions"]["items"]["anyOf"])
def test_the_schema_the_prompt_and_the_reader_know_the_same_fields(kind):
    action = blank(kind)
    jsonschema.validate({"actions": [action]}, SCHEMA)
    words = decision_format(house_strategies=False)
    assert [name for name in [*action, *action.get("plan", ())] if f'"{name}"' not in words] == []
    (step,) = read_decision([action], {BTC: Decimal(1)}).steps
    assert (step.action.kind, step.action.terms.keys() - {"type"}) == (action["action"], set())
    filled = {name: 1 for name in [*action, *action.get("plan", ())] if name not in ("action", "plan", "reasoning")}
    assert "Not understood" not in " ".join(read_decision([filled | {"action": "hold"}], {BTC: Decimal(1)}).causes)


@pytest.mark.parametrize(
    ("usage", "counts"),
    [({"prompt_tokens": 20, "completion_tokens": 424, "total_tokens": 1016}, (20, 996)), (None, (None, None))],
)
def test_thinking_that_only_the_total_counts_is_output(usage, counts):
    body = {"choices": [{"message": {"content": None}}], "usage": usage, "error": None, "base_resp": {"status_code": 0}}
    completion = completion_in("openai", 200, json.dumps(body))
    assert (completion.input_tokens, completion.output_tokens) == counts


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"error": {"code": 429, "message": "Busy"}}, "an error (429): the rate limit"),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}, "an error."),
        ([{"error": "Busy"}], "an error."),
        ({"success": False, "errors": [{"code": 7000, "message": "Busy"}]}, "an error."),
        ({"error_code": 18, "error_msg": "Busy"}, "an error."),
        ({"choices": None, "base_resp": {"status_code": 1008, "status_msg": "Busy"}}, "an error."),
        ({"choices": [{"message": {"content": "{}"}, "error": {"code": 502, "message": "Busy"}}]}, "an error (502)."),
        ({"choices": [{"message": {"content": "Busy"}, "finish_reason": "error"}]}, "an error."),
        ({"code": 401, "msg": "Busy", "success": False}, "an error (401): the key is wrong"),
    ],
)
def test_an_error_inside_http_200_is_an_error_and_is_not_billed(body, message):
    with pytest.raises(ProviderError) as caught:
        completion_in("openai", 200, json.dumps(body))
    assert (message in str(caught.value), caught.value.may_be_billed) == (True, False)
    assert ("Busy" in caught.value.detail, "Busy" in str(caught.value)) == (True, False)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("refusals", "asked"),
    [
        (["Invalid argument."], [(True, 16_384), (False, 16_384), (False, 16_384)]),
        (["max_tokens must be at most 8192."], [(True, 16_384), (True, 4096), (True, 4096)]),
        (["No response_format.", "max_tokens is too large."], [(True, 16_384), (False, 16_384), *[(False, 4096)] * 2]),
    ],
)
async def test_what_a_provider_refuses_is_left_out_from_then_on(loopback, refusals, asked):
    loopback.script["any"] = [answer(400, {"error": {"message": each}}) for each in refusals]
    async with aclosing(Provider(entry(loopback.url), {})) as provider:
        assert "hold" in (await provider.complete(PROMPT)).text + (await provider.complete(PROMPT)).text
    bodies = [request["body"] for request in loopback.requests["any"]]
    assert [("response_format" in body, body["max_tokens"]) for body in bodies] == asked


@pytest.mark.anyio
async def test_a_refusal_for_another_reason_does_not_end_structured_output(loopback):
    loopback.script["any"] = [answer(400, {"error": "Your credit is too low."})] * 2
    async with aclosing(Provider(entry(loopback.url), {})) as provider:
        with pytest.raises(ProviderError, match="HTTP 400"):
            await provider.complete(PROMPT)
        await provider.complete(PROMPT)
    assert ["response_format" in request["body"] for request in loopback.requests["any"]] == [True, False, True]


def test_check_calls_each_model_once_and_names_those_that_cannot_play(loopback, tmp_path):
    loopback.script["retired"] = [answer(404, {"error": {"message": "No model\x1b[2J for sk-0123456789"}})]
    loopback.script["chatty"] = ["Hello!"]
    common = f'kind = "model"\nbase_url = "{loopback.url}"\nkey_env = "KEY"\ninput_price = 3\noutput_price = 15'
    caps = {"good": 1, "retired": 1, "chatty": 1, "poor": 0.05}
    tables = [
        f'[[agent]]\nname = "{name}"\nmodel = "{name}"\ndaily_cap = {cap}\n{common}\n' for name, cap in caps.items()
    ]

    def check(tables):
        (tmp_path / "roster.toml").write_text("".join(tables))
        command = ["check", "--roster", str(tmp_path / "roster.toml")]
        return CliRunner().invoke(house, command, env={"KEY": "sk-0123456789"})

    result = check(tables)
    good, retired, chatty, poor = result.stdout.splitlines()
    assert (result.exit_code, [len(loopback.requests[name]) for name in caps]) == (1, [1, 1, 1, 0])
    assert good.startswith("ok") and good.endswith("1,200 tokens in and 80 out cost $0.0048.")  # noqa: PT018
    assert all(words in retired for words in ("FAILED", "no such model", "for [key]"))
    assert ("holds no JSON. It began: 'Hello!'" in chatty, "daily_cap" in poor) == (True, True)
    assert check(tables[:1]).exit_code == 0
