"""Perpetuals on things other than crypto."""

import pytest
from msgspec.structs import replace

from app.rulebooks import load_rulebook
from app.runtime.listing import chosen
from tests.support.exchange_clients import connected

pytestmark = pytest.mark.anyio


async def test_they_are_listed_only_by_name_and_with_a_warning(exchange, caplog):
    for kind in ("stock", "commodity", "forex", "unheard-of", "innovation"):
        exchange.add_market("bybit", f"X{kind}", "1", "1.01", turnover="9000000000", symbol_type=kind)
    async with connected(exchange, "bybit") as source:
        offerings = await source.offerings()
    rules = load_rulebook()
    listed = [each.instrument.symbol for each in chosen(offerings, rules, "bybit")]
    assert [symbol for symbol in listed if symbol.startswith("X")] == ["Xinnovation", "XRPUSDT"]
    assert not caplog.text
    named = replace(rules, venues={"bybit": replace(rules.venues["bybit"], symbols=("Xstock", "BTCUSDT"))})
    assert [each.instrument.symbol for each in chosen(offerings, named, "bybit")] == ["Xstock", "BTCUSDT"]
    assert "Xstock ('stock')" in caplog.text
    assert "splits" in caplog.text
