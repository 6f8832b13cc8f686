from decimal import Decimal

import pytest

from agents_house.runner.roster_file import RosterError, read_roster
from agents_house.runner.run import with_listed_markets
from agents_house.runner.turns import step_s
from tests.support.server import ROOT

EXAMPLE = ROOT / "agents_house/roster.example.toml"
MODELS = ROOT / "agents_house/roster.models.toml"
ROSTER = """[models]
explore = 3

[[agent]]
name = "Rules"
kind = "rule"
strategy = "momentum"

[[agent]]
name = "Café"
kind = "model"
base_url = "http://127.0.0.1:1/v1"
model = "small"
key_env = "KEY"
input_price = 0.14
output_price = 0.28
daily_cap = 1
[agent.indicators]
rsi = 7

[[agent]]
name = "Twin"
kind = "reverse"
of = "Café"
"""


def read(tmp_path, content):
    (tmp_path / "roster.toml").write_bytes(content)
    return read_roster(tmp_path / "roster.toml", {"KEY": "secret"})


def test_the_example_spends_nothing_until_its_models_are_enabled(tmp_path):
    assert [type(each).__name__ for each in read_roster(EXAMPLE, {}).agents] == ["RuleEntry"] * 6 + ["ReverseEntry"]
    (tmp_path / "all.toml").write_text(EXAMPLE.read_text().replace("enabled = false", "") + MODELS.read_text())
    keys = {f"{name}_API_KEY": "k" for name in ("MOONSHOT", "MINIMAX", "ANTHROPIC", "XAI", "GEMINI", "OPENAI")}
    assert len(read_roster(tmp_path / "all.toml", keys).agents) == 15


def test_markets_take_the_leagues_spelling_and_one_that_it_lacks_is_named(tmp_path, caplog):
    text = ROSTER.replace('"momentum"', '"momentum"\nmarkets = ["kraken:btcusd", "kraken:ETH", "bybit:SOLUSDT"]')
    entry = with_listed_markets(read(tmp_path, text.encode()).agents[0], ["kraken:BTC/USD", "kraken:ETH/USD"])
    assert entry.markets == ("kraken:BTC/USD", "kraken:ETH/USD", "bybit:SOLUSDT")
    assert "Rules cannot trade bybit:SOLUSDT, which" in caplog.text


def test_ones_own_strategy_is_found_beside_the_roster_and_gets_its_parameters(tmp_path):
    (tmp_path / "dip.py").write_text(
        "class Dip:\n"
        "    name, lookback, decide = 'dip', 2, print\n"
        "    def __init__(self, interval): self.interval = interval\n"
    )
    text = ROSTER.replace('"momentum"', '"dip.py:Dip"\nparameters = { interval = "15m" }')
    roster = read(tmp_path, text.replace('"KEY"', '"KEY"\nevery = "4 hours"').encode())
    assert [step_s(entry, roster) for entry in roster.agents] == [900, 14_400, 14_400]
    with pytest.raises(RosterError, match="parameters do not fit Dip"):
        read(tmp_path, text.replace("interval =", "bars =").encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_roster_as_editors_save_it(tmp_path, encoding):
    roster = read(tmp_path, ROSTER.replace("\n", "\r\n").encode(encoding))
    model = roster.agents[1]
    assert (roster.models.explore, model.name, model.input_price, model.indicators.rsi) == (
        3,
        "Café",
        Decimal("0.14"),
        7,
    )


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("explore = 3", "explore = 0", "line 2, models.explore: Expected `int` >= 1"),
        ("[[agent]]", "[[agents]]", "line 4, agents: There is no such field. Did you mean agent?"),
        ('"momentum"', '"momentun"', "line 7, agent 1 ('Rules'), strategy: There is no strategy 'momentun'"),
        ('"momentum"', '"momentum"\nparameters = { hours = 1 }', "line 8, agent 1 ('Rules'), parameters:"),
        ('"momentum"', '"momentum"\nmarkets = ["BTC"]', "line 8, agent 1 ('Rules'), markets: Write 'BTC' as"),
        ('"rule"', '"rules"', "line 6, agent 1 ('Rules'), kind: Give one of rule, model, reverse"),
        ("daily_cap = 1", "", "line 9, agent 2 ('Café'), daily_cap: It is missing"),
        ("daily_cap = 1", "daily_cap = nan", "line 17, agent 2 ('Café'), daily_cap: Give dollars"),
        (
            "daily_cap",
            "dayly_cap",
            "line 17, agent 2 ('Café'), dayly_cap: There is no such field. Did you mean daily_cap",
        ),
        ("0.14", "0,14", "line 15, column"),
        (":1/v1", ":99999/v1", "base_url: A port is from 1 to 65535"),
        ('"small"', '"small"\nprompt = "strategy.txt"', "prompt: It names a file"),
        ("http://127", "http://me:sk-pasted@127", "line 12, agent 2 ('Café'), base_url:"),
        ('"KEY"', '"sk-pasted"', "line 14, agent 2 ('Café'), key_env: Give the name"),
        ('key_env = "KEY"', 'api_key = "sk-pasted"', "line 14, agent 2 ('Café'), api_key: Keep the key in an"),
        ('"KEY"', '"KEY"\napi = "gemini"', "line 15, agent 2 ('Café'), api: Give one of openai, anthropic."),
        ('"KEY"', '"KEY"\ninterval = "7m"', "line 15, agent 2 ('Café'), interval: Give one of 1m, 3m, 5m,"),
        ('"KEY"', '"KEY"\nevery = 60', "line 15, agent 2 ('Café'), every: Give a time with its unit"),
        ('"KEY"', '"KEY"\nreasoning_effort = "lots"', "reasoning_effort: Give one of none, minimal, low,"),
        ('"KEY"', '"KEY"\napi = "anthropic"\nseed = 1', "line 16, agent 2 ('Café'), seed: Anthropic's API takes no"),
        ('"KEY"', '"KEY"\nextra_body = { stream = true }', "line 15, agent 2 ('Café'), extra_body.stream: The runner"),
        ('"KEY"', '"KEY"\nextra_body = { on = 2025-01-01 }', "extra_body: JSON has no dates"),
        ('"momentum"', '"nowhere.py:Dip"', "line 7, agent 1 ('Rules'), strategy: There is no file"),
        ('"KEY"', '"OTHER"', "line 14, agent 2 ('Café'), key_env: That variable is not set"),
        ("rsi = 7", "rsx = 7", "line 19, agent 2 ('Café'), indicators.rsx: There is no such field. Did you mean rsi"),
        ("rsi = 7", "rsi = 1", "line 18, agent 2 ('Café'), indicators: The period rsi is 1"),
        ('"Twin"', '"RULES"', "line 22, agent 3 ('RULES'), name: An earlier agent"),
        ('of = "Café"', 'of = "Cafe"', "line 24, agent 3 ('Twin'), of: No rule or model agent is called 'Cafe'"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, right, wrong, message):
    with pytest.raises(RosterError) as caught:
        read(tmp_path, ROSTER.replace(right, wrong).encode())
    assert message in str(caught.value)
    assert "sk-pasted" not in str(caught.value)
