"""A regression pin, not a proof: the digests are the engine's own output, from before it knew any contest.

A change here means that the open league books something differently. If that is intended, its rulebook needs a new
version.
"""

from hashlib import sha256

import pytest

from app.rulebooks import load_rulebook
from tests.support.random_league import RandomLeague

PINNED = {"quotes": "d961bcaea7efd7d8ca52f39591e8a718", "bars": "e0fe1f1334abe1958e2ee2792f2114a7"}


@pytest.mark.parametrize("prices", PINNED)
def test_a_seeded_run_of_the_open_league_gives_the_same_ledgers_as_ever(prices):
    league = RandomLeague(seed=8, rules=load_rulebook("open/1"))
    league.play(400, on_bars=prices == "bars")
    assert sha256("".join(league.ledgers.values()).encode()).hexdigest()[:32] == PINNED[prices]
