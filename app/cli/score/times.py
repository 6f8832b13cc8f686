"""Parses dates and times as people write them. General parsers guess at 01/02/2026, and drop unknown zones."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from app.cli.score.table import Cell, ScoreFileError
from app.engine.times import DAY_MS, SECOND_MS, to_datetime, to_ms

_FIX = "Write it like 2026-03-02 14:30, in UTC or with an offset such as +01:00"
_MAX_LENGTH = 100
_YEARS = range(1900, 2200)
_SPREADSHEET_EPOCH_MS = to_ms(datetime(1899, 12, 30, tzinfo=UTC))
# English, German, French, Spanish and Portuguese. Any beginning of three letters that fits one month names it.
_MONTHS = (
    "january januar janvier enero janeiro",
    "february februar février fevrier febrero fevereiro",
    "march märz mrz mars marzo março",
    "april avril abril",
    "may mai mayo maio",
    "june juni juin junio junho",
    "july juli juillet julio julho",
    "august août aout agosto",
    "september septembre septiembre setembro",
    "october oktober octobre octubre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dezembro",
)
# Left out are the names that mean several zones: CST, CDT, IST, BST.
_ZONE_HOURS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "EST": -5,
    "EDT": -4,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(\d{1,2}):?([0-5]\d)?(?: ?(?:[A-Z]{3,4}|\(.*\)|\[.*\]))?", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:[ ,T_]+|^)(?:at )?(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])\.? ?m\b\.?)?",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[T ]?(\d\d)(\d\d)(\d\d)?)?(?=$|[ Z+-])")
_FILLER = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|\b(?:of|de)\b|(?<=\d)(?:st|nd|rd|th)\b|[年月日]")


class _Written(Struct, frozen=True):
    """A time taken apart, before it is known which number is the day."""

    cell: Cell
    numbers: tuple[int, ...]
    # "ymd", or None where the day or the month may come first.
    order: str | None
    clock: time
    zone: tzinfo


def read_times(cells: Sequence[tuple[Cell, tzinfo]]) -> list[int]:
    """Parses all times at once, since one date can disambiguate another's order. Each has its default zone."""
    parsed = [_take_apart(cell, zone) for cell, zone in cells]
    order = _date_order([each for each in parsed if isinstance(each, _Written) and each.order is None])
    return [each if isinstance(each, int) else _moment_ms(each, each.order or order) for each in parsed]


def read_zone(text: str, cell: Cell) -> tzinfo:
    name = text.strip("()[] ")
    if name.upper() in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name.upper()]))
    try:
        if offset := _OFFSET.fullmatch(text):
            size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(-size if offset[1] == "-" else size)
        if "/" in name:
            return ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        pass
    raise cell.refused("does not name one time zone", "Give an offset such as +01:00, or a name such as Europe/Berlin")


def _unreadable(cell: Cell) -> ScoreFileError:
    return cell.refused("is not a date", _FIX)


def _take_apart(cell: Cell, zone: tzinfo) -> _Written | int:
    if len(cell.text) > _MAX_LENGTH:
        raise _unreadable(cell)
    text = _COMPACT.sub(
        lambda m: f"{m[1]}-{m[2]}-{m[3]}" + (f" {m[4]}:{m[5]}:{m[6] or '00'}" if m[4] else ""), cell.text
    )
    if re.fullmatch(r"\d+([.,]\d+)?(e\+?\d\d?)?", text, re.IGNORECASE):
        return _counted(cell, zone)

    clock = time()
    if match := _CLOCK.search(text):
        clock = _clock(match, cell)
        text, rest = text[: match.start()], text[match.end() :].strip(" ,")
        if not text:
            text, rest = rest, ""
        elif year := re.fullmatch(r"([A-Za-z]* ?)(\d{4})", rest):
            text, rest = f"{text} {year[2]}", year[1].strip()
        if rest:
            zone = read_zone(rest, cell)
    return _Written(cell, *_date(text, cell), clock, zone)


def _counted(cell: Cell, zone: tzinfo) -> _Written | int:
    """A spreadsheet's count of days, or Unix time in any unit from seconds to nanoseconds."""
    number = Decimal(cell.text.replace(",", "."))
    if int(number.as_tuple().exponent) > 3:
        raise cell.refused("has lost its last digits in a spreadsheet", _FIX)
    if 10_000 <= number < 100_000:
        # To the second: a fraction of a day is not exact, and midnight must not slip into the day before.
        at_ms = _SPREADSHEET_EPOCH_MS + round(number * DAY_MS / SECOND_MS) * SECOND_MS
        local = to_datetime(at_ms)
        return _Written(cell, (local.year, local.month, local.day), "ymd", local.time(), zone)
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= number / per_second < 7 * 10**9:
            return int(number * SECOND_MS / per_second)
    raise _unreadable(cell)


def _clock(match: re.Match[str], cell: Cell) -> time:
    hour = int(match["hour"])
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"] in "pP" else 0)
    microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
    try:
        return time(hour, int(match["minute"]), int(match["second"] or 0), microsecond)
    except ValueError:
        raise cell.refused("is not a time of day", _FIX) from None


def _date(text: str, cell: Cell) -> tuple[tuple[int, ...], str | None]:
    tokens = re.findall(r"\d+|[^\W\d_]+", _FILLER.sub(" ", text.casefold()))
    numbers = [int(token) for token in tokens if token.isdecimal()]
    if len(tokens) != 3 or len(numbers) < 2:
        raise _unreadable(cell)
    if len(numbers) == 3:
        return tuple(numbers), "ymd" if len(tokens[0]) == 4 else None
    word = next(token for token in tokens if not token.isdecimal())
    months = [n for n, names in enumerate(_MONTHS, 1) if any(name.startswith(word) for name in names.split())]
    if len(word) < 3 or len(months) != 1:
        raise _unreadable(cell)
    year, day = numbers if numbers[0] in _YEARS else reversed(numbers)
    return (year, months[0], day), "ymd"


def _date_order(dates: list[_Written]) -> str:
    short = [date.numbers for date in dates if date.numbers[2] < 100]
    # Years change more slowly than days do.
    if len({last for _, _, last in short}) > len({first for first, _, _ in short}) and all(
        middle <= 12 and last <= 31 for _, middle, last in short
    ):
        raise dates[0].cell.refused("could begin or end with the year", _FIX)

    day_first = next((date.cell for date in dates if date.numbers[1] <= 12 < date.numbers[0] <= 31), None)
    month_first = next((date.cell for date in dates if date.numbers[0] <= 12 < date.numbers[1] <= 31), None)
    if day_first and month_first:
        raise month_first.refused(f"has the month first, while {day_first.place} has the day first", _FIX)
    if day_first or month_first:
        return "dmy" if day_first else "mdy"
    for date in dates:
        first, second, _ = date.numbers
        # By custom, a date with dots has the day first.
        if first != second and max(first, second) <= 12 and not re.search(r"\d\. ?\d+\. ?\d", date.cell.text):
            raise date.cell.refused(
                f"could be day {first} of month {second} or day {second} of month {first}; no other date settles it",
                "Write the dates with the year first, like 2026-03-02",
            )
    return "dmy"


def _moment_ms(written: _Written, order: str) -> int:
    year, month, day = (written.numbers[order.index(part)] for part in "ymd")
    if year < 100:
        year += 2000 if year < 69 else 1900
    if year not in _YEARS:
        raise _unreadable(written.cell)
    try:
        return to_ms(datetime.combine(datetime(year, month, day, tzinfo=UTC), written.clock, written.zone))
    except (ValueError, OverflowError):
        raise written.cell.refused("is not a day in the calendar", _FIX) from None
