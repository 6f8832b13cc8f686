"""A symbol without a venue, in a rulebook that names the markets of several."""

from decimal import Decimal
from types import SimpleNamespace as Fields

import pytest

from app.engine.prices import Instrument
from app.engine.refusal import Refusal
from app.rulebooks import load_rulebook
from app.runtime.symbols import Symbols
from app.store.identity import LIVE_PRICES


def refusal_of(written, down=None):
    rules = load_rulebook("season")
    listed = [
        Instrument(name, symbol, *[Decimal(1)] * 4)
        for name, venue in rules.venues.items()
        for symbol in venue.symbols
        if name != down
    ]
    instruments = {each.market: each for each in listed}
    market_data = Fields(instruments=lambda: instruments, venues=lambda: [Fields(venue=down, trouble="It is down.")])
    with pytest.raises(Refusal) as caught:
        Symbols(Fields(prices=LIVE_PRICES, rules=rules, venues=list(rules.venues), market_data=market_data)).resolve(
            None, written
        )
    return caught.value


def test_a_named_market_whose_venue_is_down_is_stale_and_not_unknown():
    refusal = refusal_of("hype", down="hyperliquid")
    assert (refusal.code.value, refusal.message) == ("stale_price", "hyperliquid has no prices just now: It is down.")


@pytest.mark.parametrize(("written", "hint"), [("APPL", "Did you mean AAPL?"), ("PEPE", "kPEPE is listed, but")])
def test_a_suggestion_comes_from_any_of_the_venues(written, hint):
    refusal = refusal_of(written)
    assert "is not listed on binance or hyperliquid or yahoo" in refusal.message
    assert refusal.hint.startswith(hint)
