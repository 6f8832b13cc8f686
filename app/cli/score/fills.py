"""Joins the fills of Hyperliquid's trade history into trades, each from flat to flat."""

import re
from array import array
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import IntEnum

import numpy as np
from msgspec import Struct

from app.engine.money import ZERO
from app.tables.numbers import Numbers
from app.tables.table import Notes, Row, key_of
from app.tables.times import Times


class _Kind(IntEnum):
    CLOSE = 0
    FLIP = 1
    OPEN = 2


_KINDS = {
    _Kind.FLIP: re.compile(r"long > short|short > long"),
    _Kind.OPEN: re.compile(r"open (long|short)"),
    _Kind.CLOSE: re.compile(r"close (long|short)|liquidat|auto-deleverag|settlement"),
}
_SPOT = re.compile(r"buy|sell|spot")


class Position(Struct):
    """`size` is None once the fills show that some of it was opened before the file begins."""

    opened_ms: int | None
    size: Decimal | None
    pnl: Decimal = ZERO
    closed_ms: int | None = None


def positions(rows: Iterable[Row], times: Times, numbers: Numbers, notes: Notes) -> Iterator[Position]:
    """Those with no `closed_ms` are still open."""
    held: dict[int, Position] = {}
    for at_ms, coin, kind, size, pnl, fee in _fills(rows, times, numbers, notes):
        position = held.get(coin)
        if kind == _Kind.OPEN:
            if position and position.size is None and position.closed_ms:
                yield held.pop(coin)
            position = held.setdefault(coin, Position(at_ms, ZERO))
            position.pnl += pnl
            position.size = None if position.size is None else position.size + size
            continue
        position = held.setdefault(coin, Position(None, None))
        position.pnl += pnl
        left = None if position.size is None else position.size - size
        if kind == _Kind.FLIP:
            # The part of the fill that opens the next trade pays its own share of the fee.
            rest = -left if left is not None and left < 0 else None
            share = fee * rest / size if rest else ZERO
            yield Position(position.opened_ms, ZERO, position.pnl + share, at_ms)
            held[coin] = Position(at_ms, rest, -share)
        elif left is None or left < 0:
            held[coin] = Position(position.opened_ms if left is None else None, None, position.pnl, at_ms)
        elif left:
            position.size = left
        else:
            yield Position(position.opened_ms, ZERO, held.pop(coin).pnl, at_ms)
    yield from held.values()


def _fills(
    rows: Iterable[Row], times: Times, numbers: Numbers, notes: Notes
) -> Iterator[tuple[int, int, int, Decimal, Decimal, Decimal]]:
    """Oldest first, with the profit net of the fee. They are sorted as floats, which take little memory."""
    values = array("d")
    coins: dict[str, int] = {}
    spot = 0
    for row in rows:
        direction = row["dir"].casefold()
        kind = next((kind for kind, words in _KINDS.items() if words.search(direction)), None)
        if kind is None and _SPOT.match(direction):
            spot += 1
            continue
        if kind is None:
            raise row.refused("dir", "neither opens nor closes a position", "Write it like Open Long or Close Short")
        amounts = [float(numbers.read(row, column)) for column in ("sz", "pnl", "fee") if column in row.header.columns]
        if amounts[0] <= 0 or max(map(abs, amounts)) > 1e15:
            raise row.refused("sz", "with its profit and fee is no possible fill", "Export the file again")
        coin = coins.setdefault(key_of(row["coin"]), len(coins))
        values.extend([times.read(row, "closed_at"), coin, kind, *amounts, 0][:6])
    if spot:
        notes.add(f"{spot:,} spot fills are left out. Only perpetuals are scored.")
    fills = np.frombuffer(values).reshape(-1, 6)
    # Fills of one second keep the file's order, or its reverse if the file has the newest first.
    if len(fills) and fills[0, 0] > fills[-1, 0]:
        fills = fills[::-1]
    # The site's export takes the fee off closedPnl, which an opening fill shows. The API's list does not.
    is_opening = fills[:, 2] == _Kind.OPEN
    is_gross = fills[is_opening, 5].any() and not fills[is_opening, 4].any()
    if is_gross:
        notes.add("closedPnl leaves out the fees here, so each fill's fee is taken off.")
    for index in np.argsort(fills[:, 0], kind="stable"):
        at_ms, coin, kind_number, *amounts = fills[index].tolist()
        size, pnl, fee = (Decimal(repr(amount)) for amount in amounts)
        yield int(at_ms), int(coin), int(kind_number), size, pnl - fee if is_gross else pnl, fee
