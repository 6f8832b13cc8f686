"""Which columns of a table of trades hold the times and R, by their headings and the command's options."""

import re
from datetime import tzinfo
from decimal import Decimal

from msgspec import Struct

from app.tables.table import CURRENCY_CODE, Header, WrongHeader, whole_key_of
from app.tables.times import read_zone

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
_R = ("r", "rmultipler?", "(net|reali[sz]ed)r", "(net)?(pnl|pl|profit|result)(in)?r|r(result|mult|multiples)")
# A remark can make an amount another one, as in "R (planned)", so amounts are found by `whole_key_of`.
_NET = " (net[a-z]*|after(fees|costs|commissions?))"
_R_RESULT = rf"({_NET}| (actual|reali[sz]ed|result|final))?"
# How a remark begins that makes it another amount.
_NOT_RESULT = (
    "plan|target|goal|expect|potential|project|ideal|cum|running|(avg|average|max)r?$|mfe|mae|"
    "unreali|open|(in)?(pip|tick|point|pts|lots|btc|eth$)|(per)?share|risk(ed)?$"
)
_R_REMARKED = (*(f"({name}){_R_RESULT}" for name in _R), rf"({'|'.join(_R)}) (?!{_NOT_RESULT})\w+")
_PNL = (
    rf"net(pnl|pl|profit)\$?|(pnl|pl|profit|profitloss|gainloss)(net|{_NET})\$?",
    r"((closed|closing|reali[sz]ed)(pnl|pl)( net)?|(pnl|pl|profit) reali[sz]ed)\$?|profitabs",
    r"net\$?",
    r"(pnl|pl|profit|profitloss|gainloss)\$?",
)
_RISK = (r"(initialrisk|risk initial)\$?", r"(risk( ?amount| pertrade| 1r)?|amountrisked)\$?")
_COST = r"\w*(fees?|commissions?)\$?|(comm|swaps?|tax(es)?|funding|costs|charges)\$?"
_ENTRY = (r"(avg)?(entry|open)price\$?|openrate", r"entry\$?")
_EXIT = (r"(avg)?(exit|close|closing)price\$?|closerate", r"exit\$?")
_QTY = ("qty|quantity|positionsize|size|shares|units",)
_ANY_STOP = r"(initial)?(sl|stop|stoploss)(price)?\$?"
# TradingView ends a heading with the account's currency, whichever that is.
_TRADINGVIEW_CURRENCY = r"(\$|[a-z]{3,4})?"
# What MetaTrader lists beside a profit that leaves them out. They are negative when paid.
COSTS = ("commission", "fee", "taxes", "swap")


class Options(Struct, frozen=True):
    """What the user says of the file. `r`, `pnl` and `stop` are headings, and `risk` an amount or a heading."""

    r: str | None = None
    pnl: str | None = None
    risk: Decimal | str | None = None
    stop: str | None = None
    sheet: str | None = None
    zone: tzinfo | None = None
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
        if options.zone is None:
            _leave_opening_of_no_zone(header)
    header.take("time_zone", "timezone", "tz")
    header.take_half_days()
    _take_r(options, header)
    if options.r is None and options.pnl is None:
        _take_parts(header)


def how_r_is_found(options: Options, header: Header) -> str | None:
    """None for a column that is called R."""
    columns, name = header.columns, header.heading
    if "r" in columns:
        is_called_r = columns["r"] in header.find("|".join(_R[:2]), whole=True)
        return None if is_called_r else f"R is read from {_sum(header, 'r')}."
    if "stop" in columns:
        distance = f"the distance from {name('entry')} to {name('stop')}"
        if "pnl" not in columns:
            return f"R is the move from {name('entry')} to {name('exit')}, divided by {distance}. It leaves out fees."
        risk = f"{name('qty')} times {distance}"
    else:
        risk = name("risk") if "risk" in columns else f"{options.risk:f} (--risk)"
    return f"R is {_sum(header, 'pnl')}, taken as the net profit, divided by a risk of {risk}."


def names_a_close(header: Header) -> bool:
    """Whether the time's heading says that it is the closing time, and not just a date."""
    return any(word in header.keys[header.columns["closed_at"]] for word in ("clos", "exit"))


def unused_costs(header: Header) -> list[str]:
    """The headings of costs and losses that the profit may leave out. Tools differ in that."""
    if "pnl" not in header.columns or re.search("net|after|profitabs", header.whole_keys[header.columns["pnl"]]):
        return []
    # backtesting.py and vectorbt have taken them off.
    if header.find("entrybar|entryfees"):
        return []
    return [header.headings[i] for i in header.find(rf"{_COST}|loss\$?") if i not in header.columns.values()]


def _sum(header: Header, column: str) -> str:
    loss = f" less {header.heading('loss')}" if "loss" in header.columns else ""
    costs = [cost for cost in COSTS if cost in header.columns and "swap" in header.columns]
    return " plus ".join([header.heading(column) + loss, *map(header.heading, costs)])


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
    days = header.find("date") or [header.columns[name] for name in header.time_columns if name.endswith(" date")]
    days = days or header.find("tradedate")
    for column in ("opened_at", "closed_at") if has_closed and len(days) == 1 else ():
        day = f"{column} date"
        is_clock = column in header.columns and "time" in header.keys[header.columns[column]]
        if is_clock and day not in header.columns:
            header.columns[day] = days[0]
            header.time_columns.append(day)


def _leave_opening_of_no_zone(header: Header) -> None:
    """An opening time is optional, so a heading such as "Opened ET" need not stop the file."""
    if "opened_at" in header.columns and header.is_renamed("opened_at"):
        try:
            read_zone(header.remark("opened_at"))
        except ValueError:
            header.notes.append(f"{header.heading('opened_at')} is not read, as it names no one zone. Give --zone.")
            for column in ("opened_at", "opened_at date"):
                header.columns.pop(column, None)
            header.time_columns = [each for each in header.time_columns if each in header.columns]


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
    if not is_told_risk and options.pnl is None and _take_named(header, "r", options.r, *_R_REMARKED):
        return
    legs = "trade" in header.columns
    has_pnl = _take_named(
        header, "pnl", options.pnl, *([f"((net)?pn?l|(net)?profit){_TRADINGVIEW_CURRENCY}"] if legs else _PNL)
    )
    # freqtrade alone says that its stop is the first one. Any other may have been moved since.
    if options.stop or (not is_told_risk and "initialstoplossabs" in header.keys):
        _take_stop(options, header, has_pnl=has_pnl)
    elif not has_pnl:
        fix = "Name the column of R-multiples with --r, or that of net profits with --pnl and the risk with --risk"
        raise header.lacks("pnl" if is_told_risk else "r", fix + _hints(header))
    elif not isinstance(options.risk, Decimal) and not _take_named(header, "risk", options.risk, *_RISK):
        fix = "but R needs the risk too. Give --risk AMOUNT, --risk COLUMN or --stop COLUMN"
        raise header.lacks("r", f"{header.heading('pnl')} is the profit, {fix}{_hints(header)}")
    elif options.risk is None and len({_currency(header, "pnl"), _currency(header, "risk")} - {""}) > 1:
        both = f"{header.heading('pnl')} and {header.heading('risk')}"
        raise WrongHeader(f"{both} are in two currencies. Give the risk in the profit's, with --risk.", header.place)


def _currency(header: Header, column: str) -> str:
    heading = header.heading(column).casefold().replace("€", " eur").replace("£", " gbp")
    return found[1][:3] if (found := re.search(rf"(?<![a-z])({CURRENCY_CODE})\W*$", heading)) else ""


def _take_parts(header: Header) -> None:
    """The columns that complete one called profit: a journal's losses, and MetaTrader's costs."""
    if (index := header.columns.get("r", header.columns.get("pnl"))) is None:
        return
    if "profit" in (key := header.keys[index].rstrip("$")):
        header.take("loss", key.replace("profit", "loss(es)?") + r"\$?", whole=True)
    if header.keys[index - 1 : index + 1] == ["swap", "profit"] and header.find("ticket|position"):
        for cost in COSTS:
            header.take(cost, cost)


def _take_stop(options: Options, header: Header, *, has_pnl: bool) -> None:
    _take_named(header, "stop", options.stop, "initialstoplossabs")
    legs = "trade" in header.columns
    if "initialstoplossabs" in header.keys:
        header.take("orders", "orders")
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
        return header.take(column, *patterns, whole=True)
    key = re.escape(whole_key_of(told))
    if header.headings.count(told) == 1:
        header.columns[column] = header.headings.index(told)
    elif not header.take(column, key, rf"{key}\$", rf"{key} .*", whole=True):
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
    for column, patterns, meaning in (
        ("r", _R, "result in R"),
        ("pnl", _PNL, "net profit"),
        ("risk", _RISK, "whole risk"),
    ):
        for index in () if column in header.columns else header.find("|".join(patterns)):
            if " " in header.whole_keys[index]:
                heading = header.headings[index]
                hints += f". If {heading!r} is each trade's {meaning}, give --{column} {heading!r}"
    return hints
