import json
from decimal import Decimal

import httpx
import pytest

from app.venues.source import SourceError
from app.venues.yahoo.charts import hourly_bars

pytestmark = pytest.mark.anyio

# 3 July 2024, when the market closed at 13:00.
OPEN_S = 1_720_013_400
CLOSE_S = OPEN_S + 12_600


async def fetch(reply, now_s=2_000_000_000, status=200):
    def answer(request):
        assert str(request.url).startswith("http://127.0.0.1/v8/finance/chart/SPY?interval=1h")
        if isinstance(reply, Exception):
            raise reply
        return httpx.Response(status, content=reply)

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as client:
        return await hourly_bars(client, "http://127.0.0.1/", "SPY", now_s * 1000)


def chart(times, prices):
    values = dict.fromkeys(["open", "high", "low", "close", "volume"], prices)
    meta = {"tradingPeriods": [[{"start": OPEN_S, "end": CLOSE_S}]]}
    return json.dumps({"chart": {"result": [{"meta": meta, "timestamp": times, "indicators": {"quote": [values]}}]}})


def spans(bars):
    return [(bar.start_ms / 1000 - OPEN_S, (bar.last_ms + 1) / 1000 - OPEN_S) for bar in bars]


async def test_the_recorded_day_has_seven_bars(shared):
    bars = await fetch((shared / "venues/other/yahoo_chart_1h.json").read_bytes())
    assert [(bar.last_ms + 1 - bar.start_ms) / 60_000 for bar in bars] == [60] * 6 + [30]
    assert (bars[0].close, bars[0].volume, bars[-1].close) == (Decimal("878.62"), 13_341_628, Decimal("887.87"))
    assert await fetch((shared / "venues/other/yahoo_chart_no_bars.json").read_bytes()) == []


async def test_nulls_and_the_closing_point_are_dropped_and_an_early_close_ends_the_bar():
    reply = chart([*range(OPEN_S, CLOSE_S, 3600), CLOSE_S], [5, None, 7, 8, 9])
    assert spans(await fetch(reply)) == [(0, 3600), (7200, 10_800), (10_800, 12_600)]


async def test_the_unfinished_bar_and_the_live_price_are_dropped():
    reply = chart([OPEN_S, OPEN_S + 3600, OPEN_S + 4321], [5, 6, 7])
    assert spans(await fetch(reply, OPEN_S + 4330)) == [(0, 3600)]


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        ("Too Many Requests", 429, "limiting requests"),
        ("<html>", 502, "HTTP 502.*not a chart"),
        ('{"chart": {"result": null, "error": {"description": "may be delisted"}}}', 404, "may be delisted"),
        (chart([OPEN_S], []), 200, "differ in length"),
        (chart([10**18], [1]), 200, "not a chart"),
        (httpx.ReadTimeout(""), 200, "could not be reached: ReadTimeout"),
    ],
    ids=range(6),
)
async def test_every_failure_is_a_source_error_with_its_cause(reply, status, cause):
    with pytest.raises(SourceError, match=cause):
        await fetch(reply, status=status)
