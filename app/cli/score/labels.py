"""What a row's status and type say: that it is an open trade, or no trade at all."""

import re
from functools import lru_cache

from app.cli.score.columns import names_a_close
from app.tables.table import Header, Row

_OPEN = r"(still )?open(ed)?( trade| position)?"
# These may be of the strategy or the review instead, so they count only where the row has no closing time.
_PERHAPS_OPEN = r"active|running|ongoing|in progress|partially closed"
_ANY_OPEN = f"{_OPEN}|{_PERHAPS_OPEN}"
_UNTRADED = r"cancell?ed|rejected|pending|planned|missed|skipped|not (taken|filled|triggered)"
_TRANSFER = r"(deposit|withdraw(al)?|transfer)s?"
# Not for symbols: Energy Transfer is a share.
_ANY_TRANSFER = rf"(\w+ )*{_TRANSFER}( \w+)*"
# A journal of R-multiples may use these words for its setups, and one of options has "credit" spreads.
_BOOKING = r"balance|bonus|rebate|dividend|interest|adjustment|correction|commission|funding|(\w+ )?fee"
_TOTAL = r"((grand|sub|daily|weekly|monthly) ?)?totals?"
_CREDIT = r"credit"
_WAITING_ORDER = r"(buy|sell) (limit|stop|stop limit)"


class Labels:
    """Takes the columns that it needs from the header."""

    def __init__(self, header: Header) -> None:
        self._is_in_money = "pnl" in header.columns
        self._has_closing_time = names_a_close(header)
        self._is_open = header.take_labels("is open", "isopen")
        self._statuses = header.take_labels("status", "(trade|position|order)?(status|state)|result|outcome")
        self._types = header.take_labels("type", "(trade|transaction|order|deal)?type|action|side|direction|operation")
        self._symbols = header.take_labels("symbol", "symbol|item|ticker|instrument|pair|market|underlying")

    def say_open(self, row: Row) -> bool:
        if self._is_open and row[self._is_open[0]].casefold() in ("true", "yes", "1"):
            return True
        return bool(self._statuses and _said(row, self._statuses, _OPEN if self._has_closed(row) else _ANY_OPEN))

    def say_no_trade(self, row: Row) -> str:
        """The label that says so, if any does."""
        if not row.header.labels:
            return ""
        said, has_result = "", _has_result(row)
        if self._is_in_money or not has_result:
            said = _said(row, self._types, _ANY_TRANSFER) or _said(row, self._symbols, _TRANSFER)
        if not (said or has_result):
            said = _said(row, self._statuses, _UNTRADED)
        if not (said or self._has_closed(row)):
            said = _said(row, self._symbols + self._types, _TOTAL)
        if said or not self._is_in_money:
            return said
        if said := _said(row, self._types, _CREDIT):
            return "" if any(row[name] for name in self._symbols) else said
        # MetaTrader lists an order that never filled under its own type, with no profit.
        return _said(row, self._types, _BOOKING) or ("" if has_result else _said(row, self._types, _WAITING_ORDER))

    def _has_closed(self, row: Row) -> bool:
        return self._has_closing_time and bool(row["closed_at"])


def _has_result(row: Row) -> bool:
    return any(row[name].strip("-0., ") for name in ("r", "pnl", "loss", "exit"))


def _said(row: Row, names: list[str], words: str) -> str:
    for name in names:
        if _fits(row.texts.get(name, "")[:40], words):
            return row[name]
    return ""


@lru_cache(maxsize=4096)
def _fits(text: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[\W_]+", " ", text.casefold()).strip()))
