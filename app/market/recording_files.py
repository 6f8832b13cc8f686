"""Which market each file of a recording is for, by the names that vendors give them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from app.engine.times import INTERVALS_MS, MINUTE_MS

LABEL_FILE = "label.txt"
SYMBOL = re.compile(r"[^\W_][\w-]{0,31}")
_OWN_NAME = re.compile(r"(?P<symbol>[^.].*)_(?P<kind>1m|funding)\.csv(\.gz)?", re.IGNORECASE)
_ENDING = re.compile(r"( ?\(\d+\))?\.((csv|tsv|txt|json)(\.gz|\.zip)?|zip|xlsx|feather|parquet)$", re.IGNORECASE)
_VENDOR = r"(?:(?:binance(?:us)?|bybit|okx|coinbase|kraken|bitstamp|bitfinex|bitget|gemini|kucoin|poloniex|mexc)_)?"
_PAIR = r"(?P<symbol>[^\W_]+(?:[-_](?:usd[tc]?|(?-i:[A-Z]{3,5}))){0,2})"
_SYMBOL_FIRST = rf"{_VENDOR}{_PAIR}(?:\.P)?(?:_20\d\d)?"
_PERIOD = r"(?:[-_ ](?:futures|spot|data|ohlcv?|klines|candles|bars|bid|to|[\d_. -])*)?"
_MINUTE = r"(?:1-?m(?:in(?:ute)?)?|m1|minute|candlestick_1_m)"
_BARS_NAME = re.compile(rf"{_SYMBOL_FIRST}(?:[-_ ]{_MINUTE}{_PERIOD}|_1(?:_20[\d_-]+)?)", re.IGNORECASE)
_TRADINGVIEW_NAME = re.compile(r"(?:\w+_)?(?P<symbol>[^\W_]+)(?:\.P)?, ?1(?:_\w+)?")
_FUNDING_NAME = re.compile(rf"{_SYMBOL_FIRST}(?:-\d+h)?[-_]funding(?:_?rates?)?{_PERIOD}", re.IGNORECASE)
_BARE_NAME = re.compile(r"(?P<symbol>[A-Z0-9]+(-[A-Z]+)?)")


class RecordingError(Exception):
    """A recording cannot be read or written. The message names the file, the line and the cause."""


class MarketFiles(NamedTuple):
    bars: list[Path]
    funding: list[Path]


def market_files(
    folder: Path, note: Callable[[str], None], intervals: Sequence[str] = ("1m",)
) -> tuple[str, dict[str, MarketFiles]]:
    """The first of `intervals` that the folder has bars of, and each symbol's files. `note` hears of the rest."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.name != LABEL_FILE)
    except OSError as error:
        raise RecordingError(f"{folder} cannot be read as a folder: {error.strerror}.") from None
    for interval in intervals:
        named = {path: found for path in paths if (found := _market_of(path, interval))}
        if any(is_bars for _, is_bars in named.values()):
            break
    else:
        # With nothing else to read, BTC-USD.csv is worth a try.
        interval = intervals[0]
        named |= {path: (_joined(path.stem), True) for path in paths if _is_bare(path)}
    markets: defaultdict[str, MarketFiles] = defaultdict(lambda: MarketFiles([], []))
    for path, (symbol, is_bars) in named.items():
        same = markets[symbol].bars if is_bars else markets[symbol].funding
        if _OWN_NAME.fullmatch(path.name) and (other := next((f for f in same if _OWN_NAME.fullmatch(f.name)), None)):
            raise RecordingError(f"{other} and {path.name} are both for {symbol}. Remove one of them.")
        same.append(path)
    skipped = [path for path in paths if path not in named]
    how_to_name = "A file of one-minute bars is named like BTCUSDT_1m.csv or BTCUSDT-1m-2026-01.zip"
    if intervals[1:]:
        how_to_name += f". This strategy can also use bars of {', '.join(intervals[1:])}, named likewise"
    if not any(files.bars for files in markets.values()):
        raise RecordingError(f"{folder} has no bars{f', only {_listed(paths)}' if paths else ''}. {how_to_name}.")
    for symbol, files in list(markets.items()):
        if not files.bars and _OWN_NAME.fullmatch(files.funding[0].name):
            raise RecordingError(f"{files.funding[0]} has no bars to go with it. Add {symbol}_1m.csv, or remove it.")
        if not files.bars:
            note(f"Skipped {_listed(markets.pop(symbol).funding)}: {symbol} has no one-minute bars.")
    if checksums := [path for path in skipped if path.suffix == ".CHECKSUM"]:
        note(f"Skipped {_listed(checksums)}: checksums are not used.")
    if others := [path for path in skipped if path.suffix != ".CHECKSUM"]:
        note(f"Skipped {_listed(others)}. {how_to_name}, and lies in the folder itself.")
    return interval, dict(markets)


def _market_of(path: Path, interval: str) -> tuple[str, bool] | None:
    """The symbol, and whether the file holds bars rather than funding."""
    name = path.name
    if interval != "1m" and "funding" not in name.lower():
        # A file of longer bars is named like one of minutes, but for its interval.
        minutes = INTERVALS_MS[interval] // MINUTE_MS
        name = re.sub(rf"(?i)(?<=[-_ ])({interval}|{minutes}m(in)?)(?![^\W_])", "1m", name, count=1)
        name = re.sub(rf"(?<=, )({minutes}|1m)(?![^\W_])", "1", name)
    stem = _ENDING.sub("", name)
    found = _FUNDING_NAME.fullmatch(stem) or _BARS_NAME.fullmatch(stem) or _TRADINGVIEW_NAME.fullmatch(stem)
    if own := _OWN_NAME.fullmatch(name):
        symbol, is_bars = own["symbol"], own["kind"].lower() == "1m"
    elif stem != name and found:
        symbol, is_bars = _joined(found["symbol"]), found.re is not _FUNDING_NAME
    else:
        return None
    if not SYMBOL.fullmatch(symbol):
        raise RecordingError(f"{path}: {symbol!r} is not a symbol. Name the file like BTCUSDT_1m.csv.")
    # Hyperliquid writes kPEPE, so only a name that is all lower case is changed.
    return symbol.upper() if symbol.islower() else symbol, is_bars


def _is_bare(path: Path) -> bool:
    return bool(_BARE_NAME.fullmatch(path.stem) and SYMBOL.fullmatch(path.stem) and _ENDING.search(path.name))


def _joined(pair: str) -> str:
    """freqtrade writes BTC/USDT as BTC_USDT, and its perpetual as BTC_USDT_USDT."""
    return "".join(re.split("[-_]", pair)[:2])


def _listed(paths: list[Path]) -> str:
    names = ", ".join(repr(path.name) for path in paths[:10])
    return names + (f" and {len(paths) - 10} more" if len(paths) > 10 else "")
