"""Parses dates and times with dateutil, and refuses what it would guess: 01/02/2026, a missing day, an unknown zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from app.engine.times import SECOND_MS, to_ms
from app.tables.sheets import TableError
from app.tables.table import Notes, Row, Table

_FIX = "Write it like 2026-03-02 14:30, in UTC or with an offset such as +01:00"
# English, German, French, Spanish and Portuguese. Any beginning of three letters that fits one month names it.
_MONTHS = (
    "january januar janvier enero janeiro, february februar février fevrier febrero fevereiro, "
    "march märz mrz mars marzo março, april avril abril, may mai mayo maio, june juni juin junio junho, "
    "july juli juillet julio julho, august août aout agosto, september septembre septiembre setembro, "
    "october oktober octobre octubre outubro, november novembre noviembre novembro, "
    "december dezember décembre decembre diciembre dezembro"
)
# Left out are the names that mean several zones: CST, CDT, IST, BST.
_ZONE_HOURS = dict(Z=0, UTC=0, GMT=0, WET=0, WEST=1, CET=1, CEST=2, EET=2, EEST=3, MSK=3, SGT=8, HKT=8, JST=9, KST=9)  # noqa: C408
_ZONE_HOURS.update(AEST=10, AEDT=11, EST=-5, EDT=-4, MST=-7, MDT=-6, PST=-8, PDT=-7)
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(\d{1,2}):?([0-5]\d)?(?: ?(?:[A-Z]{3,4}|\(.*\)|\[.*\]))?", re.IGNORECASE)
_FORMAT_REMARK = re.compile(r"yy|hh|iso|rfc|unix|epoch|^(m?s|date|time|optional)?$", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?(Z|[-+]\d\d:\d\d)?|T\d{4}(\d\d)?Z?)?")
# The usual counts of seconds, milliseconds and microseconds, which take a short cut.
_UNIX = re.compile(r"[1-6]\d{9}(\d{3}){0,2}")
_COUNT = re.compile(r"\d+([.,]\d+)?([eE]\+?\d\d?)?")
_COMPACT = re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[T ]?(\d\d)(\d\d)(\d\d)?)?(?=$|[ Z+-])")
_CLOCK = re.compile(r"(?:[ ,T_]+|^)(?:at )?(\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?)(?: ?([ap])\.? ?m\b\.?)?", re.IGNORECASE)
_CLOCK_LAST = re.compile(r"(^| )\d\d?:\d\d(:\d\d)?$")
_YEAR_LAST = re.compile(r"\D*(\d\d?)\W+(\d\d?)\W+(\d\d|\d{4})\D*")


class _Unreadable(ValueError):
    """Its text completes "which ..."."""


class _Words(parser.parserinfo):
    JUMP = [*parser.parserinfo.JUMP, "de", "年", "月", "日", "tues", "thur", "thurs", "weds"]  # noqa: RUF012

    def month(self, name: str) -> int | None:
        fits = [n for n, names in enumerate(_MONTHS.split(","), 1) if f" {name}" in f" {names}"]
        return fits[0] if len(fits) == 1 and len(name) >= 3 else None

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if year >= 100 else year + (2000 if year < 69 else 1900)


class Times:
    """Reads a table's times. `zone` and `day_first` say what the file does not, if a user `has_options`.

    Where only the order of the days matters, `needs_year` is false.
    """

    def __init__(
        self,
        table: Table,
        *,
        zone: tzinfo | None = None,
        day_first: bool | None = None,
        has_options: bool = False,
        needs_year: bool = True,
    ) -> None:
        self._table, self._zone, self._told_day_first, self._needs_year = table, zone or UTC, day_first, needs_year
        self._hint = ", or give --day-first or --month-first" if has_options else ""
        self._halves = {name.removesuffix(" half"): name for name in table.header.labels if name.endswith(" half")}
        self._heading_zones: dict[str, tzinfo] = {}
        for column in (header := table.header).time_columns:
            try:
                if not _FORMAT_REMARK.search(remark := header.remark(column)):
                    self._heading_zones.setdefault(column.removesuffix(" date"), read_zone(remark))
            except _Unreadable as error:
                if zone is None:
                    fix = "Give one like UTC+1" + (", or give --zone" if has_options else "")
                    raise TableError(f"{header.heading(column)} {error}. {fix}.", header.place) from None

    def read(self, row: Row, column: str) -> int:
        if _UNIX.fullmatch(text := row.texts.get(column, "")):
            return int(f"{text}000"[:13])
        if column in self._halves and _CLOCK_LAST.search(text):
            text = f"{text} {row[self._halves[column]]}".strip()
        day_column, blamed = f"{column} date", "time_zone"
        try:
            zone = self._heading_zones.get(column) or (read_zone(row["time_zone"]) if row["time_zone"] else self._zone)
            if row[day_column] and re.match(r"\d{1,2}:\d\d|\d{0,6}$", text):
                blamed = day_column
                text = f"{self._moment(row[day_column]):%Y%m%d} {text}" if text else row[day_column]
            blamed = column
            moment = self._moment(text)
        except _Unreadable as error:
            raise row.refused(blamed, str(error), _FIX) from None
        return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))

    def _moment(self, text: str) -> datetime:
        try:
            moment = self._parsed(text) if len(text) <= 100 else None
        except (TableError, _Unreadable):
            raise
        except (ValueError, ArithmeticError) as error:
            cause = "a time of day" if re.search("hour|minute|second", str(error)) else "a day in the calendar"
            raise _Unreadable(f"is not {cause if re.search('must be|range', str(error)) else 'a date'}") from None
        if not moment or not 1900 <= moment.year < 2200:
            raise _Unreadable("is not a date")
        return moment

    def _parsed(self, text: str) -> datetime | None:
        if _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
        if _COUNT.fullmatch(text) and not (len(text) in (8, 12, 14) and _COMPACT.match(text)):
            return _counted(Decimal(text.replace(",", ".")))
        text = _COMPACT.sub(
            lambda m: f"{m[1]}-{m[2]}-{m[3]}" + (f" {m[4]}:{m[5]}:{m[6] or '00'}" if m[4] else ""), text
        )
        day, clock, zone = _split(text)
        is_day_first = self._is_day_first if _YEAR_LAST.fullmatch(day) else False
        return datetime.combine(_date(day, is_day_first), _time(clock), read_zone(zone) if zone else None)

    @cached_property
    def _is_day_first(self) -> bool:
        """Reads the whole table, since one date can settle the order of all."""
        dates: dict[tuple[int, ...], tuple[Row, str]] = {}
        for row in self._table.rows(Notes()):
            for column in row.header.time_columns:
                if found := _YEAR_LAST.fullmatch(_split(row[column][:100])[0]):
                    dates.setdefault(tuple(map(int, found.groups())), (row, column))
        short = [each for each in dates if each[2] < 100]
        if self._told_day_first is not None:
            return self._told_day_first
        # By custom, only dashes join a short year to the front of a date.
        is_dashed = any(re.search(r"\d-\d+-\d", row[column]) for row, column in dates.values())
        if _may_begin_with_year(short, needs_year=self._needs_year and is_dashed):
            fix = _FIX + (f"{self._hint} if the year is last" if self._hint else "")
            raise Row.refused(*dates[short[0]], "could begin or end with the year", fix)
        day_first = next((cell for (a, b, _), cell in dates.items() if b <= 12 < a <= 31), None)
        month_first = next((cell for (a, b, _), cell in dates.items() if a <= 12 < b <= 31), None)
        if day_first and month_first:
            raise Row.refused(*month_first, f"has the month first, while {day_first[0].place} has the day first", _FIX)
        for (a, b, _), (row, column) in () if day_first or month_first else dates.items():
            # By custom, a date with dots has the day first.
            if a != b and max(a, b) <= 12 and not re.search(r"\d\. ?\d+\. ?\d", row[column]):
                cause = f"could be day {a} of month {b} or day {b} of month {a}; no other date settles it"
                raise row.refused(column, cause, f"Write the dates with the year first, like 2026-03-02{self._hint}")
        return not month_first


def _may_begin_with_year(dates: list[tuple[int, ...]], *, needs_year: bool) -> bool:
    """Years change more slowly than days do, and a file's dates lie close together."""
    if all(a == c for a, _, c in dates) or not all(b <= 12 and c <= 31 for _, b, c in dates):
        return False
    if len({c for _, _, c in dates}) > len({a for a, _, _ in dates}):
        return True
    first, last = ([each[year] * 372 + each[1] * 31 + each[2 - year] for each in dates] for year in (0, 2))
    wider = max(first) - min(first) - (max(last) - min(last))
    # A tie, as with a single date, has the same days in the same order either way. A year below 10 is far-fetched.
    return min(a for a, _, _ in dates) >= 10 and (wider < 0 or (wider == 0 and needs_year))


@lru_cache(maxsize=256)
def read_zone(text: str) -> tzinfo:
    """Raises ValueError."""
    name = text.strip("()[] ")
    try:
        if offset := _OFFSET.fullmatch(text) or _OFFSET.fullmatch(name):
            return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
        return ZoneInfo(name) if "/" in name else timezone(timedelta(hours=_ZONE_HOURS[name.upper()]))
    except (ValueError, OSError, KeyError):
        raise _Unreadable("does not name one time zone") from None


def _split(text: str) -> tuple[str, str, str]:
    """The date, the time of day and the zone. The date may follow the time, and the year the zone."""
    if not (clock := _CLOCK.search(text)):
        return text, "00:00", ""
    day, rest = text[: clock.start()], text[clock.end() :].strip(" ,")
    if not day:
        day, rest = rest, ""
    elif year := re.fullmatch(r"([A-Za-z]*) ?(\d{4})", rest):
        day, rest = f"{day} {year[2]}", year[1]
    return day, clock[1] + (f" {clock[2]}m" if clock[2] else ""), rest


@lru_cache(maxsize=4096)
def _date(text: str, is_day_first: bool) -> date:
    words = " ".join(re.findall(r"\d+|[^\W\d_]+", text.casefold()))
    # Whatever the text leaves out comes from the default, so two defaults show that it is a whole date and no more.
    defaults = datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, 1, tzinfo=UTC)
    first, second = (parser.parse(words, _Words(is_day_first), default=each, ignoretz=True) for each in defaults)
    numbers = _YEAR_LAST.fullmatch(text)
    if second - first != timedelta(hours=1) or first.time() != time():
        raise _Unreadable("is not a date")
    if numbers and first.day != int(numbers[1 if is_day_first else 2]):
        raise _Unreadable("is not a day in the calendar")
    return first.date()


@lru_cache(maxsize=4096)
def _time(text: str) -> time:
    if text[-1] != "m":
        return time.fromisoformat(text if text[2] == ":" else f"0{text}")
    return parser.parse(text if int(text.partition(":")[0]) <= 12 else text[:-3]).time()


def _counted(number: Decimal) -> datetime | None:
    """A spreadsheet's count of days, or Unix time in any unit from seconds to nanoseconds."""
    if int(number.as_tuple().exponent) > 3:
        raise _Unreadable("has lost its last digits in a spreadsheet")
    if 10_000 <= number < 100_000:
        # To the second: a fraction of a day is not exact, and midnight must not slip into the day before.
        return datetime.combine(date(1899, 12, 30), time()) + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 * per_second <= number < 7 * 10**9 * per_second:
            return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(number * SECOND_MS / per_second))
    return None
