"""The checker's arithmetic against the engine's, over random agents on simulated quotes and bars."""

from collections import Counter

import pytest

from app.engine.money import plain
from tests.support.ledgers import entries_in, verify
from tests.support.random_league import RandomLeague


@pytest.mark.parametrize("on_bars", [False, True], ids=["quotes", "bars"])
def test_whatever_the_engine_books_verifies(tmp_path, on_bars):
    league = RandomLeague(seed=1)
    league.play(250, on_bars=on_bars)
    seen = Counter()
    for agent, text in league.ledgers.items():
        (path := tmp_path / "ledger.jsonl").write_text(text)
        result = verify(path, "--head", league.heads[agent])
        assert result.exit_code == 0, result.output
        assert f"Balance       {plain(league.engine.books.accounts[agent].balance)}\n" in result.output
        assert "Prices        simulated" in result.output
        orders = [entry["data"]["order"] for entry in entries_in(text) if entry["type"] == "order.filled"]
        seen.update((order["type"], order["fill"]["basis"]) for order in orders)
    kinds = {(kind, "bar" if on_bars else "quote") for kind in ("market", "limit", "breakout", "stop", "target")}
    assert seen.keys() >= kinds | (set() if on_bars else {("limit", "trade"), ("target", "trade"), ("stop", "bar")})
