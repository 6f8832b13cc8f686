"""The release charged open positions whatever costs were in force. The ledgers that it wrote so must verify."""

from decimal import Decimal

import pytest

from tests.support.exchange import Exchange
from tests.support.ledgers import as_lines, entries_in, rehashed, verify
from tests.support.released import unpack
from tests.support.server import accepted
from tests.support.time_travel import SharedClock, TravellingServer


@pytest.fixture
def editions(tmp_path):
    unpack("rule_changes", tmp_path)
    return ["--rulebook", tmp_path / "open-2.toml", "--rulebook", tmp_path / "open-3.toml"]


def test_a_saved_ledger_verifies_with_its_editions_and_names_the_repriced_trade(tmp_path, editions):
    checked = verify(tmp_path / "ledger.jsonl", "--scores", tmp_path / "scores.json", *editions)
    assert checked.exit_code == 0, checked.output
    assert "agrees" in checked.output
    assert "could pass their risk: pos_1_47" in checked.output


def test_a_rate_of_no_edition_is_still_caught(tmp_path, editions):
    entries = entries_in((tmp_path / "ledger.jsonl").read_text())
    # The second edition's fee with the third's slippage.
    entries[-2]["data"]["order"]["fill"]["fee_rate"] = "0.0001"
    (tmp_path / "forged").write_text(as_lines(rehashed(entries)))
    checked = verify(tmp_path / "forged", *editions)
    assert (checked.exit_code, "taker fee rate" in checked.output) == (1, True), checked.output


def test_the_store_still_has_every_edition_and_each_agents_capital(tmp_path, editions, monkeypatch):
    clock = SharedClock(tmp_path, monkeypatch, "2026-03-02T12:13:00Z")
    with Exchange() as exchange, TravellingServer(clock, tmp_path, exchange.env, *map(str, editions[2:])) as server:
        earlier = accepted(server.http.get("/api/rules"))["earlier_editions"]
        assert [(old["version"], old["replaced_at"]) for old in earlier] == [(1, None), (2, None)]
        checked = verify(f"{server.url}/api/agents/first/ledger")
        assert (checked.exit_code, "agrees" in checked.output) == (0, True), checked.output
        for slug, capital in (("first", 2000), ("second", 5000), ("third", 3000)):
            agent = accepted(server.http.get(f"/api/agents/{slug}"))
            assert agent["return_pct"] == pytest.approx(float(Decimal(agent["equity"]) / capital - 1) * 100)
