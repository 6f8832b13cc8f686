"""The backtest's options for parameters, dates and a file of trades."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import astuple

from app.contract.exports import TradeLine
from app.contract.fields import Time, shown
from app.engine.codec import encode
from app.engine.times import floor_ms, rfc3339
from app.exports.spreadsheet import csv_line
from app.files import whole_file
from app.market.history import History
from app.market.increments import cut_at
from app.operations.exports import trade_line
from app.review.facts import TradeFacts
from app.settings import SetupError
from app.store.idempotency import Remark


def read_parameters(written: Iterable[str]) -> dict[str, object]:
    """A value is read as in a roster, which is TOML. One that is not TOML is text."""
    parameters: dict[str, object] = {}
    for each in written:
        name, equals, value = (part.strip() for part in each.partition("="))
        if not (name and equals):
            raise SetupError(f"--set takes NAME=VALUE, such as hours=12, not {shown(each)}.")
        if (name := name.replace("-", "_")) in parameters:
            raise SetupError(f"--set gives {shown(name)} twice.")
        try:
            parameters[name] = tomllib.loads(f"value = {value.lower() if value in ('True', 'False') else value}")[
                "value"
            ]
        except (tomllib.TOMLDecodeError, RecursionError):
            parameters[name] = value
    return parameters


def within(history: History, start: str | None, end: str | None) -> tuple[History, int]:
    """The history up to `end`, and the time to trade from. Only bars that lie wholly within them are traded."""
    bar_ms = max(each.interval_ms for each in history.series.values())
    from_ms = max(history.start_ms, floor_ms(_time("--from", start, 0) + bar_ms - 1, bar_ms))
    end_ms = floor_ms(_time("--to", end, history.end_ms), bar_ms)
    cut = History(history.label, (cut_at(each, end_ms) for each in history.series.values()))
    if from_ms >= cut.end_ms:
        span = f"{rfc3339(history.start_ms)} to {rfc3339(history.end_ms)}"
        raise SetupError(f"No bar lies between --from and --to. The recording runs from {span}.")
    return cut, from_ms


def _time(option: str, written: str | None, default_ms: int) -> int:
    try:
        return default_ms if written is None else Time().read(written)
    except ValueError as error:
        raise SetupError(f"{option} {error}.") from None


def check_trades_file(path: Path) -> None:
    """Before the backtest, which may be long."""
    if path.is_dir() or not path.parent.is_dir():
        raise SetupError(f"{path} cannot be written. --trades takes the name of a file, in a folder that exists.")


def save_trades(path: Path, trades: Iterable[TradeFacts], strategy: str) -> None:
    """With the columns of a league's export of trades."""
    lines = [trade_line(each.trade, {None: Remark("", "", strategy=strategy)}, each) for each in trades]
    rows = [f"{','.join(TradeLine.__struct_fields__)}\r\n", *(csv_line(astuple(line)) for line in lines)]
    try:
        with whole_file(path) as file:
            file.write(encode(lines) if path.suffix.lower() == ".json" else "".join(rows).encode())
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror}.") from None
