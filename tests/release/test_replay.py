"""Today's engine books a seeded run exactly as the release did."""

from hashlib import sha256

import pytest

from tests.support.released import frozen
from tests.support.seeded_replay import replayed_ledgers

COVERED = [
    *("order.waiting", "order.cancelled", "position.amended", "trade.finished", "funding.booked", "account.halted"),
    *("account.frozen", "account.resumed", "add", "limit", "breakout", "maker", "expired"),
]


@pytest.mark.parametrize("run", frozen("replay"))
def test_the_ledgers_are_byte_for_byte_the_releases(run):
    ledgers = replayed_ledgers(run)
    assert {str(agent): sha256(text.encode()).hexdigest() for agent, text in ledgers.items()} == frozen("replay")[run]
    everything = "".join(ledgers.values())
    assert [word for word in COVERED if f'"{word}"' not in everything] == []
