"""The trades in a file that is given to league score."""

import re
from array import array
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path

from app.cli.score.columns import COSTS, Options, choose_columns, how_r_is_found, names_a_close, unused_costs
from app.cli.score.fills import positions
from app.cli.score.labels import Labels
from app.engine.money import ZERO
from app.scoring.columns import TradeColumns
from app.scoring.trades import Trade
from app.tables.files import read_sheets
from app.tables.numbers import Numbers
from app.tables.sheets import TableError
from app.tables.table import CURRENCY, HALF_DAY, Notes, Row, Table, find_tables, quoted
from app.tables.times import Times

MAX_FILE_MB = 200
_MAX_R = Decimal("1e15")
_ENTRY_ORDER = re.compile(r"""ft_is_entry['"]: ?true""", re.IGNORECASE)
_ORDER_AMOUNT = re.compile(r"""['"]amount['"]: ?[\w(]*?['"]?(\d{1,20}(?:\.\d{1,30})?(?:[eE][-+]?\d\d?)?)""")
_IS_LONG = {"long": True, "buy": True, "false": True, "short": False, "sell": False, "true": False}


class TradeFile:
    """`notes` say how the file was understood, and `row_notes` what was done with single rows."""

    def __init__(self) -> None:
        self.finished = TradeColumns()
        # Open trades have no R, and count for evidence alone.
        self.still_open_ms = array("q")
        self.notes: list[str] = []
        self.row_notes = Notes()


def read_trades(path: Path, options: Options = Options()) -> TradeFile:  # noqa: B008
    """Raises `TableError`."""
    table = _table(path, options)
    read = TradeFile()
    if not table.header.columns:
        return read
    times = Times(table, zone=options.zone, day_first=options.day_first, has_options=True, needs_year=False)
    is_fills = "coin" in table.header.columns
    hint = ", or name other columns with --r, or with --pnl and --risk"
    numbers = Numbers(table.start.separator, amounts=() if is_fills else ("pnl", "loss", "risk", *COSTS), hint=hint)
    rows = table.rows(read.row_notes)
    read.notes += _layout_notes(table, options)
    if is_fills:
        _add_fills(read, rows, times, numbers, options)
    else:
        rows = _paired(rows) if "trade" in table.header.columns else rows
        _add_rows(read, rows, Labels(table.header), times, numbers, options)
    numbers.check()
    return read


def _table(path: Path, options: Options) -> Table:
    sheets = read_sheets(path, "trade", MAX_FILE_MB * 10**6)
    named = [sheet for sheet in sheets if options.sheet is None or sheet.name.casefold() == options.sheet.casefold()]
    if not named:
        raise TableError(f"it has no table {options.sheet!r} among {', '.join(quoted(s.name) for s in sheets[:20])}.")
    tables = find_tables(named, partial(choose_columns, options), None)
    if len(tables) > 1:
        names = ", ".join(quoted(table.sheet.name) for table in tables[:20])
        raise TableError(f"it has several tables of trades: {names}. Choose one with --sheet NAME.")
    return tables[0]


def _layout_notes(table: Table, options: Options) -> Iterator[str]:
    header = table.header
    yield from header.notes
    if how := how_r_is_found(options, header):
        yield how
    if costs := ", ".join(map(quoted, unused_costs(header)[:10])):
        yield f"not taken off the profit: {costs}. If it is before these, add a net column and name it with --pnl."
    for index in header.find(HALF_DAY)[:2]:
        if index not in header.columns.values():
            yield f"{quoted(header.headings[index])} is not read, as it fits no one time. Write each like 3:30 PM."
    if table.sheet.has_next_page:
        yield "this is one page of a longer list. The trades export has them all."
    if "coin" in header.columns:
        yield "fills are joined into trades, from flat to flat. Funding is not in this file, so R leaves it out."
    if "coin" in header.columns or "trade" in header.columns:
        yield f"times that name no zone are read as {options.zone or 'UTC'}. If the export was in another, give --zone."
    elif not names_a_close(header):
        yield f"each row is read as one whole trade, which closed at {header.heading('closed_at')}."


def _add_fills(read: TradeFile, rows: Iterable[Row], times: Times, numbers: Numbers, options: Options) -> None:
    assert isinstance(options.risk, Decimal)
    older = 0
    for position in positions(rows, times, numbers, read.row_notes):
        older += position.opened_ms is None
        if position.closed_ms is not None:
            read.finished.append(Trade.from_pnl(position.opened_ms, position.closed_ms, position.pnl, options.risk))
        elif position.opened_ms is not None:
            read.still_open_ms.append(position.opened_ms)
    if older:
        read.notes.append(f"{older} of the trades opened before the file begins, so there is no evidence.")
    if read.still_open_ms:
        read.notes.append(f"{len(read.still_open_ms)} of the trades had not closed when the file ends.")


def _add_rows(
    read: TradeFile, rows: Iterable[Row], labels: Labels, times: Times, numbers: Numbers, options: Options
) -> None:
    first_undated, has_dated = None, False
    for row in rows:
        if label := labels.say_no_trade(row):
            read.row_notes.add(f"{row.place} is left out as no trade: it is marked {quoted(label)}.")
            continue
        has_result = row["r"] or row["pnl"] or row["exit"] or row["loss"]
        opened_ms = times.read(row, "opened_at") if row["opened_at"] else None
        is_said_open = row["status"] == "open" or labels.say_open(row)
        if is_said_open or (opened_ms is not None and not (row["closed_at"] or has_result)):
            if opened_ms is not None:
                read.still_open_ms.append(opened_ms)
            read.row_notes.add(f"{row.place} has not closed, so it is an open trade.")
            continue
        closed_ms = times.read(row, "closed_at")
        if opened_ms is None:
            first_undated = first_undated or row.place
        elif opened_ms > closed_ms:
            fix = "Mend one of them, and give both in the same zone, each with its own date"
            raise row.refused("opened_at", f"is after its closed_at, {row['closed_at']!r}", fix)
        has_dated |= opened_ms is not None
        read.finished.append(Trade.from_pnl(opened_ms, closed_ms, *_profit_and_risk(row, numbers, options)))
    if first_undated and has_dated:
        read.notes.append(f"{first_undated} has no opened_at, so there is no evidence.")


def _paired(rows: Iterable[Row]) -> Iterator[Row]:
    """One row from each of TradingView's pairs of entry and exit, which come in either order."""
    waiting: dict[str, Row] = {}
    for row in rows:
        leg = row["type"].casefold().partition(" ")[0]
        if leg not in ("entry", "exit"):
            raise row.refused("type", "is neither an entry nor an exit", "Export the list of trades in English")
        if (other := waiting.pop(row["trade"], None)) is None:
            waiting[row["trade"]] = row
            continue
        if other["type"].casefold().startswith(leg):
            raise row.refused("trade", f"has its {leg} in {other.place} already", "Give each trade its own number")
        entry, exit_ = (row, other) if leg == "entry" else (other, row)
        is_open = "open" in (exit_["signal"].casefold(), exit_["closed_at"].casefold()) or not exit_["closed_at"]
        exit_.texts |= {column: entry[column] for column in ("entry", "stop", "risk", "r") if entry[column]}
        exit_.texts |= {"opened_at": entry["closed_at"], "status": "open" if is_open else ""}
        yield exit_
    for row in waiting.values():
        if row["type"].casefold().startswith("exit"):
            raise row.refused("trade", "has an exit and no entry", "Export the whole list again")
        row.texts |= {"opened_at": row["closed_at"], "status": "open"}
        yield row


def _profit_and_risk(row: Row, numbers: Numbers, options: Options) -> tuple[Decimal, Decimal]:
    columns = row.header.columns
    if "r" in columns:
        blamed, profit, risk = "r", _profit(row, numbers, "r", unit="r"), Decimal(1)
    elif "stop" in columns:
        blamed, (profit, risk) = "stop", _from_stop(row, numbers, options)
    elif isinstance(options.risk, Decimal):
        blamed, profit, risk = "pnl", _profit(row, numbers), options.risk
    else:
        blamed, profit, risk = "risk", _profit(row, numbers), numbers.exact(row, "risk")
    if risk <= 0:
        raise row.refused(blamed, "leaves no risk", "Give what the trade stood to lose when it opened, above zero")
    if abs(profit) >= _MAX_R * risk:
        raise row.refused(blamed, "makes R too large", "R is the trade's net profit divided by its risk")
    return profit, risk


def _profit(row: Row, numbers: Numbers, column: str = "pnl", unit: str = CURRENCY) -> Decimal:
    if "swap" in row.texts:
        return sum((numbers.exact(row, cost) for cost in COSTS if row[cost]), numbers.exact(row, column))
    if row["loss"] in ("", "-"):
        return numbers.exact(row, column, unit)
    profit = ZERO if row[column] in ("", "-") else numbers.exact(row, column, unit)
    if (loss := numbers.exact(row, "loss", unit)) and profit:
        fix = f"Give each trade one of them, or name the column of net results with --{column}"
        raise row.refused("loss", f"stands beside a profit of {profit}", fix)
    return profit - abs(loss)


def _from_stop(row: Row, numbers: Numbers, options: Options) -> tuple[Decimal, Decimal]:
    number = partial(numbers.exact, row)
    columns = row.header.columns
    fix = "R needs the stop that the trade opened with. Give that, or --risk"
    if not row["stop"] or (stop := number("stop")) <= 0:
        raise row.refused("stop", "is no price", fix)
    entry = number("entry")
    is_long = _IS_LONG.get(row["side"].casefold().rpartition(" ")[2])
    if "qty" in columns and (number("qty") < 0 or columns.get("side") == columns["qty"]):
        is_long = number("qty") > 0
    if stop == entry or is_long == (stop > entry):
        raise row.refused("stop", f"is not on the losing side of the entry at {entry}", fix)
    if not entry / 50 < stop < entry * 50 and options.stop:
        raise row.refused("stop", f"is no price for an entry at {entry}", fix)
    if "pnl" not in columns:
        return (number("exit") - entry) * (1 if stop < entry else -1), abs(entry - stop)
    pnl, qty = _profit(row, numbers), max(abs(number("qty")), _entered(row["orders"]))
    if options.stop and row["exit"]:
        # A quantity in lots, contracts or dollars would put R out by a factor. Fees explain only a small difference.
        gross = (number("exit") - entry) * qty * (1 if stop < entry else -1)
        if abs(pnl - gross) > abs(gross) / 2 + qty * (abs(entry - stop) / 2 + entry / 100):
            cause = f"does not fit the {gross:.6g} that the quantity and the prices give"
            raise row.refused(
                "pnl", cause, "The quantity must be in coins or shares, and the stop the first. Or give --risk"
            )
    return pnl, qty * abs(entry - stop)


def _entered(orders: str) -> Decimal:
    """The size of a freqtrade trade's entries. After a partial exit, its `amount` is only what was left."""
    amounts = (_ORDER_AMOUNT.search(order) for order in orders.split("}") if _ENTRY_ORDER.search(order))
    return sum((Decimal(found[1]) for found in amounts if found), ZERO)
