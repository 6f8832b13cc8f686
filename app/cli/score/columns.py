"""Which columns of a table of trades hold the times and R, by their headings and the command's options."""

import re
from datetime import UTC, tzinfo
from decimal import Decimal

from msgspec import Struct

from app.tables.table import Header, key_of

# Patterns for the keys of headings, best first. See `key_of`.
_CLOSED = (
    "closedat",
    "closed|closetime|exittime",
    "closedon|closingtime|closedtime|(exit|close)datetime|exittimestamp",
)
_OPENED = ("openedat", "opened|opentime|entrytime", "openedon|openingtime|(entry|open)datetime|entrytimestamp")
_CLOSED_DAY = ("closedate|exitdate", "closingdate|closeddate|dateclosed", "dateout")
_OPENED_DAY = ("opendate|entrydate", "openingdate|openeddate|dateopened", "datein")
# These may mean other things, so they count only where no usual heading does.
_RARE_OPENED = "(entry|open)(ts|timestamp|index|at)|enteredat|timeopened|timein|start(time)?"
_RARE_CLOSED = "(exit|close)(ts|timestamp|index|at)|exitedat|timeclosed|timeout|end(time)?"
_ONLY_TIME = ("tradetime|filledsettlementtime", "datetime|dateandtime|timestamp|time")
_ONLY_DAY = ("tradedate|date",)
_R = ("r", "rmultiple", "(net|reali[sz]ed)r", "(net)?(pnl|pl|profit|result)(in)?r|r(result|mult|multiples)")
_PNL = (
    r"net(pnl|pl|profit)\$?|(pnl|profit)net\$?",
    r"(closed|closing|reali[sz]ed)(pnl|pl)\$?|profitabs",
    r"(pnl|pl|profit|profitloss|gainloss)\$?",
)
_RISK = (r"initialrisk\$?", r"risk(amount)?\$?|\$?amountrisked\$?")
_ENTRY = (r"(avg)?(entry|open)price\$?|openrate", r"entry\$?")
_EXIT = (r"(avg)?(exit|close|closing)price\$?|closerate", r"exit\$?")
_QTY = ("qty|quantity|positionsize|size|shares|units",)
_ANY_STOP = r"(initial)?(sl|stop|stoploss)(price)?\$?"
# TradingView ends a heading with the account's currency, whichever that is.
_TRADINGVIEW_CURRENCY = r"(\$|[a-z]{3,4})?"


class Options(Struct, frozen=True):
    """What the user says of the file. `r`, `pnl` and `stop` are headings, and `risk` an amount or a heading."""

    r: str | None = None
    pnl: str | None = None
    risk: Decimal | str | None = None
    stop: str | None = None
    sheet: str | None = None
    zone: tzinfo = UTC
    day_first: bool | None = None


def choose_columns(options: Options, header: Header) -> None:
    keys = set(header.keys)
    if {"coin", "sz", "closedpnl"} <= keys and header.take_time("closed_at", "time"):
        _take_fills(options, header)
        return
    if _is_tradingview(keys):
        _take_legs(header)
    else:
        _take_times(header)
    header.take("time_zone", "timezone", "tz")
    _take_r(options, header)


def how_r_is_found(options: Options, header: Header) -> str | None:
    """None for a column that is called R."""
    columns, name = header.columns, header.heading
    if "r" in columns:
        return None if header.keys[columns["r"]] in _R[:2] else f"R is read from {name('r')}."
    if "stop" in columns:
        distance = f"the distance from {name('entry')} to {name('stop')}"
        if "pnl" not in columns:
            return f"R is the move from {name('entry')} to {name('exit')}, divided by {distance}. It leaves out fees."
        risk = f"{name('qty')} times {distance}"
    else:
        risk = name("risk") if "risk" in columns else f"{options.risk:f} (--risk)"
    return f"R is {name('pnl')}, taken as the net profit, divided by a risk of {risk}."


def _take_fills(options: Options, header: Header) -> None:
    """Hyperliquid's trade history."""
    for column in ("coin", "sz", "fee"):
        header.take(column, column)
    if not header.take("dir", "dir"):
        raise header.lacks("dir", "These are fills. Export them again, with what each one opens or closes")
    _take_named(header, "pnl", options.pnl, "closedpnl")
    if not isinstance(options.risk, Decimal):
        raise header.lacks("risk", "These are fills, with no stops. Give what each trade risked with --risk AMOUNT")


def _is_tradingview(keys: set[str]) -> bool:
    is_numbered_and_dated = bool(keys & {"trade", "tradenumber"} and keys & {"datetime", "dateandtime"})
    return is_numbered_and_dated and bool(keys & {"type", "signal"}) and not keys & {"closedat", "r"}


def _take_legs(header: Header) -> None:
    """TradingView's list of trades, which has a row for each entry and each exit."""
    header.take_time("closed_at", "datetime|dateandtime")
    header.take("trade", "trade|tradenumber")
    header.take("signal", "signal")
    if not header.take("type", "type"):
        raise header.lacks("type", "Export the list again, with which rows are entries and which are exits")


def _take_times(header: Header) -> None:
    _name_plain_times(header.keys)
    has_opened = header.take_time("opened_at", *_OPENED, day=_OPENED_DAY)
    has_closed = header.take_time("closed_at", *_CLOSED, day=_CLOSED_DAY)
    if not has_closed and (has_closed := header.take_time("closed_at", _RARE_CLOSED, day=("enddate",))):
        has_opened = has_opened or header.take_time("opened_at", _RARE_OPENED, day=("startdate",))
    if not has_closed and (has_opened or not header.take_time("closed_at", *_ONLY_TIME, day=_ONLY_DAY)):
        header.take("r", *_R)
        raise header.lacks("closed_at", "Name the closing time closed_at")
    # A journal may have one date for both times of day.
    for column in ("opened_at", "closed_at") if has_closed and header.keys.count("date") == 1 else ():
        day = f"{column} date"
        is_clock = column in header.columns and "time" in header.keys[header.columns[column]]
        if is_clock and day not in header.columns and header.take(day, "date"):
            header.time_columns.append(day)


def _name_plain_times(keys: list[str]) -> None:
    """A "Time" just after "Exit date" is the exit's. MetaTrader calls both of a position's times "Time"."""
    for name, days, usual in (("opentime", _OPENED_DAY, _OPENED), ("closetime", _CLOSED_DAY, _CLOSED)):
        for index in () if any(re.fullmatch("|".join(usual), key) for key in keys) else range(1, len(keys)):
            if re.fullmatch("time(in|out|opened|closed)?", keys[index]) and re.fullmatch(
                "|".join(days), keys[index - 1]
            ):
                keys[index] = name
    if keys.count("time") == 2 and "position" in keys:
        for name in ("opentime", "closetime"):
            keys[keys.index("time")] = name


def _take_r(options: Options, header: Header) -> None:
    is_told_risk = options.risk is not None or options.stop is not None
    if not is_told_risk and options.pnl is None and _take_named(header, "r", options.r, *_R):
        return
    legs = "trade" in header.columns
    has_pnl = _take_named(
        header, "pnl", options.pnl, *([f"((net)?pn?l|(net)?profit){_TRADINGVIEW_CURRENCY}"] if legs else _PNL)
    )
    header.take("status", "isopen", "status")
    # freqtrade alone says that its stop is the first one. Any other may have been moved since.
    if options.stop or (not is_told_risk and "initialstoplossabs" in header.keys):
        _take_stop(options, header, has_pnl=has_pnl)
    elif not has_pnl:
        fix = "Name the column of R-multiples with --r, or that of net profits with --pnl and the risk with --risk"
        raise header.lacks("pnl" if is_told_risk else "r", fix + _hints(header))
    elif not isinstance(options.risk, Decimal) and not _take_named(header, "risk", options.risk, *_RISK):
        fix = "but R needs the risk too. Give --risk AMOUNT, --risk COLUMN or --stop COLUMN"
        raise header.lacks("r", f"{header.heading('pnl')} is the profit, {fix}{_hints(header)}")


def _take_stop(options: Options, header: Header, *, has_pnl: bool) -> None:
    _take_named(header, "stop", options.stop, "initialstoplossabs")
    legs = "trade" in header.columns
    if not header.take("entry", *([f"price{_TRADINGVIEW_CURRENCY}"] if legs else _ENTRY)):
        raise header.lacks("entry price", "A stop gives the risk only with the entry price. Add it, or give --risk")
    has_exit = not legs and header.take("exit", *_EXIT)
    # backtesting.py gives a short a negative size, and has no other column for the side.
    header.take("side", "isshort", "side", "direction", "type", *(["size"] if "entrybar" in header.keys else []))
    if not (has_pnl and header.take("qty", *_QTY, "contracts" if legs else "amount")):
        if options.pnl or not has_exit:
            raise header.lacks("qty" if has_pnl else "pnl", "A stop gives R only with the profit and the quantity")
        header.columns.pop("pnl", None)


def _take_named(header: Header, column: str, told: str | None, *patterns: str) -> bool:
    """The column that an option names, or without the option one that fits the patterns."""
    if told is None:
        return header.take(column, *patterns)
    if header.headings.count(told) == 1:
        header.columns[column] = header.headings.index(told)
    elif not header.take(column, re.escape(key_of(told)), re.escape(key_of(told)) + r"\$"):
        raise header.lacks(repr(told), f"Give --{column} one of these")
    return True


def _hints(header: Header) -> str:
    hints = ""
    for key, heading in zip(header.keys, header.headings, strict=True):
        if key in ("r$", "r%"):
            hints += f". {heading!r} is {'money' if key == 'r$' else 'a percentage'}, not an R-multiple"
            hints += f": if it is the risk, give --risk {heading!r}" if key == "r$" else ""
        elif re.fullmatch(_ANY_STOP, key):
            hints += f". If {heading!r} is each trade's first stop, never moved, give --stop {heading!r}"
    return hints
