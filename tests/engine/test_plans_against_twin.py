"""Random plans, prices, crashes and restarts give what a naive twin gives, and ledgers that verify."""

import os

import pytest

from tests.support.ledgers import verify
from tests.support.planned_league import PlannedLeague

# TWIN_SEEDS=100 searches further.
SEEDS = range(1, int(os.environ.get("TWIN_SEEDS", "1")) + 1)
# The run proves little unless it went to these places.
EVERYWHERE = {
    *("limit entry", "breakout entry", "limit add", "breakout add", "target exit", "trailing stop", "break-even"),
    *("time", "oco", "position_closed", "alert", "AmendOrder", "Amend", "CloseAll"),
}
ALSO = {"quotes": {"crash", "restart", "disconnect", "recovered", "feed_gap"}, "bars": set()}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("prices", ALSO)
@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_the_engine_agrees_with_its_twin(database, tmp_path, prices, seed):
    league = PlannedLeague(database, seed)
    league.play_quotes(300) if prices == "quotes" else league.play_bars(200)
    for text in league.ledgers.values():
        (path := tmp_path / "ledger.jsonl").write_text(text)
        result = verify(path)
        assert result.exit_code == 0, result.output
    assert seed > 1 or (EVERYWHERE | ALSO[prices]) - set(+league.seen) == set()
