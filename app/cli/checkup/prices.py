"""Compares what a venue's socket says with what its REST service says: prices, candles and funding.

The league fills orders from the first, and recovers outages and charges funding from the second, so they must agree.
"""

from collections.abc import Mapping
from decimal import Decimal

from app.cli.checkup.finding import Finding
from app.cli.checkup.listener import Listener
from app.engine.money import plain
from app.engine.prices import Bar
from app.engine.times import DAY_MS, MINUTE_MS, rfc3339
from app.venues.common.priorities import OWED_BARS
from app.venues.registry import VENUES
from app.venues.source import Source, SourceError, Ticker

# Far more than a liquid market moves in the seconds between two readings.
_PRICE_TOLERANCE = Decimal("0.01")
# An estimate of funding moves between readings too. A wrong unit, period or sign is off by much more.
_RATE_TOLERANCE, _RATE_SHARE = Decimal("0.00001"), Decimal("0.25")
_HIGHEST_RATE = Decimal("0.05")
_MARKETS_SHOWN = 3
_CANDLES_READ_MS = 30 * MINUTE_MS
# A candle older than this shows an earlier price, not a wrong one.
_CURRENT_CANDLE_MS = 3 * MINUTE_MS


async def compare_prices(source: Source, heard: Listener, symbols: list[str], now_ms: int) -> list[Finding]:
    """`symbols` have been quoted, and the socket is still open. The first few are shown, with their candles."""
    subject = f"{source.venue} prices"
    heard.ranges = {symbol: (mid, mid) for symbol in symbols for mid in [_mid(heard, symbol)]}
    try:
        tickers, candles = await source.tickers(), {}
        for symbol in symbols[:_MARKETS_SHOWN]:
            candles[symbol] = await source.bars(symbol, "1m", now_ms - _CANDLES_READ_MS, now_ms, priority=OWED_BARS)
    except SourceError as error:
        return [Finding("FAULT", subject, f"They could not be compared: {error}")]
    findings = [_judge(source.venue, heard, each, tickers.get(each), candles[each], now_ms) for each in candles]
    others = [
        _judge(source.venue, heard, each, tickers[each], None, now_ms)
        for each in symbols[_MARKETS_SHOWN:]
        if each in tickers
    ]
    if wrong := [each for each in others if each.verdict == "FAULT"]:
        findings.append(
            Finding("FAULT", subject, f"{len(wrong)} of {len(others)} other markets disagree. {wrong[0].text}")
        )
    elif others:
        findings.append(Finding("ok", subject, f"The socket and REST agree on {len(others)} other markets."))
    if VENUES[source.venue].funding_interval_ms:
        findings += [_compare_estimates(source, symbols, tickers), await _check_settled(source, symbols[0], now_ms)]
    return findings


def _judge(
    venue: str, heard: Listener, symbol: str, ticker: Ticker | None, bars: list[Bar] | None, now_ms: int
) -> Finding:
    quote, (low, high) = heard.quotes[symbol], heard.ranges[symbol]
    said = [f"socket {plain(quote.bid)} / {plain(quote.ask)}"]
    differing, doubt = [], ""

    def is_far(other_low: Decimal, other_high: Decimal) -> bool:
        return other_low > high * (1 + _PRICE_TOLERANCE) or other_high < low * (1 - _PRICE_TOLERANCE)

    if ticker is not None and ticker.price is not None:
        said.append(f"REST {plain(ticker.price)}")
        differing += ["REST"] if is_far(ticker.price, ticker.price) else []
    elif VENUES[venue].lists_markets:
        doubt = " REST gave no price."
    if bars:
        last = bars[-1]
        said.append(f"candle {plain(last.close)}")
        if now_ms - last.last_ms > _CURRENT_CANDLE_MS:
            doubt += f" That candle ended at {rfc3339(last.last_ms + 1)}, so it was not compared."
        elif is_far(last.close, last.close):
            differing.append("the candle")
    elif bars is not None:
        doubt += (
            f" It has no candle in the last {_CANDLES_READ_MS // MINUTE_MS} minutes, and outages are filled from those."
        )
    text = f"{symbol}: {', '.join(said)}."
    if differing:
        cause = f"The socket differs from {' and '.join(differing)} by over {_PRICE_TOLERANCE:.0%}"
        return Finding(
            "FAULT", f"{venue} prices", f"{text} {cause}. Check that its addresses are all the same venue's."
        )
    return Finding("note" if doubt else "ok", f"{venue} prices", text + doubt)


def _compare_estimates(source: Source, symbols: list[str], tickers: Mapping[str, Ticker]) -> Finding:
    subject = f"{source.venue} funding"
    pairs = {
        symbol: (streamed, ticker.funding_rate)
        for symbol in symbols
        if (streamed := source.outlook(symbol).rate) is not None
        and (ticker := tickers.get(symbol))
        and ticker.funding_rate is not None
    }
    if not pairs:
        return Finding("note", subject, "Not compared, because the socket or REST gave no estimate.")
    wrong = [symbol for symbol, rates in pairs.items() if _are_at_odds(*rates)]
    streamed, fetched = pairs[symbol := (wrong or list(pairs))[0]]
    text = f"{symbol}: socket {_percent(streamed)}, REST {_percent(fetched)}."
    if wrong:
        return Finding(
            "FAULT",
            subject,
            f"{text} The estimates differ, or cannot be right, in {len(wrong)} of {len(pairs)} markets.",
        )
    return Finding("ok", subject, f"{text} The estimates agree in {len(pairs)} markets.")


def _are_at_odds(streamed: Decimal, fetched: Decimal) -> bool:
    larger = max(abs(streamed), abs(fetched))
    return larger > _HIGHEST_RATE or abs(streamed - fetched) > _RATE_TOLERANCE + _RATE_SHARE * larger


async def _check_settled(source: Source, symbol: str, now_ms: int) -> Finding:
    """Reads the settled rates as the league does, since those are what it charges."""
    subject = f"{source.venue} funding"
    try:
        settled = await source.settlements(symbol, now_ms - DAY_MS, now_ms, frozenset())
    except SourceError as error:
        return Finding("FAULT", subject, f"The settled rates of {symbol} could not be read: {error}")
    if not settled:
        return Finding(
            "note", subject, f"{symbol} has no settled rate in the last day, so none would have been charged."
        )
    last = max(settled, key=lambda each: (abs(each.rate) > _HIGHEST_RATE, each.at_ms))
    text = f"{symbol} settled {_percent(last.rate)} at {rfc3339(last.at_ms)}, on a price of {plain(last.price)}."
    if abs(last.rate) > _HIGHEST_RATE:
        return Finding("FAULT", subject, f"{text} A rate above {_HIGHEST_RATE:.0%} cannot be right.")
    return Finding("ok", subject, f"{text} The last day has {len(settled)} settlements.")


def _mid(heard: Listener, symbol: str) -> Decimal:
    return (heard.quotes[symbol].bid + heard.quotes[symbol].ask) / 2


def _percent(rate: Decimal) -> str:
    return f"{plain(rate * 100)}%"
