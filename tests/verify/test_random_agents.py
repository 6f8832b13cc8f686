"""The checker's arithmetic against the engine's, over random agents on simulated quotes and bars."""

from collections import Counter
from itertools import pairwise

import pytest

from app.engine.money import plain
from tests.support.ledgers import entries_in, verify
from tests.support.random_league import RandomLeague
from tests.support.released import released_verify


@pytest.mark.parametrize("on_bars", [False, True], ids=["quotes", "bars"])
def test_whatever_the_engine_books_verifies(tmp_path, on_bars):
    league = RandomLeague(seed=1)
    league.play(250, on_bars=on_bars)
    seen = Counter()
    for agent, text in league.ledgers.items():
        (path := tmp_path / "ledger.jsonl").write_text(text)
        result = verify(path, "--head", league.heads[agent])
        assert result.exit_code == 0, result.output
        assert f"Balance       {plain(league.engine.state.accounts[agent].balance)}\n" in result.output
        assert "Prices        simulated" in result.output
        orders = [entry["data"]["order"] for entry in entries_in(text) if entry["type"] == "order.filled"]
        seen.update((order["type"], order["fill"]["basis"]) for order in orders)
    kinds = {(kind, "bar" if on_bars else "quote") for kind in ("market", "limit", "breakout", "stop", "target")}
    assert seen.keys() >= kinds | (set() if on_bars else {("limit", "trade"), ("target", "trade"), ("stop", "bar")})


def test_ledgers_with_late_bars_pass_the_released_verifier_too(tmp_path):
    league = RandomLeague(seed=1, late_bars=True)
    league.play(1200, on_bars=False)
    seen = Counter()
    for text in league.ledgers.values():
        (path := tmp_path / "ledger.jsonl").write_text(text)
        result = verify(path)
        assert result.exit_code == 0, result.output
        assert "Unwatched" in result.output
        entries = entries_in(text)
        for entry, following in pairwise(entries):
            fill = following["data"].get("order", {}).get("fill", {})
            seen["level restored"] += entry["type"] == "position.amended" and fill.get("recovered", False)
    assert seen["level restored"]
    released = released_verify(path)
    assert released.returncode == 0, released.stdout + released.stderr
