"""Reads one value of a reply as models write it. An unreadable or ambiguous one raises `ValueError`."""

import re
from decimal import Decimal

from agents_house.roster import span_ms
from app.contract.fields import Flag, read_number, shown
from app.contract.trading import LONGEST_WHY
from app.engine.money import ONE, plain
from app.engine.times import SECOND_MS

# A level further than this factor from the market's price is something else, such as a distance.
_PRICE_FACTOR = 5
# A stop this near is inside a round trip's costs, so the number is more likely a fraction.
_LEAST_BARE_PCT = Decimal("0.1")
_NOTHING = {"", "-", "—", "n/a", "na", "none", "null", "nil", "not applicable", "unchanged", "same", "no change"}
_NOTHING |= {"tbd", "not set", "no target"}
# "~98,000 (the last low)". A remark with a second price in it is no mere remark.
_DRESSING = re.compile(r"^[~≈] ?| \((?:[^\d()]|[\d.]++%)*+\)$")
_SHARES = {"quarter": Decimal("0.25"), "half": Decimal("0.5"), "all": ONE, "full": ONE}
_DOLLARS = re.compile(r"^(?:us)?\$ ?|^usd[tc]? ?| ?(?:\$|usd[tc]?)$")
# The ways to group thousands: the separator, and the decimal mark that goes with it.
_GROUPED = [
    (re.compile(rf"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+(?:[{point}][0-9]+)?"), marks)
    for marks, point in ((",", "."), (".", ","), (" _'’", ".,"))
]


def is_absent(value: object) -> bool:
    """Models that must fill in every field write null, 0, false or words such as N/A for none."""
    if isinstance(value, str):
        return value.strip().lower() in _NOTHING or re.fullmatch(r"0+\.?0*%?", value.strip()) is not None
    return not value


def is_percent(value: object) -> bool:
    return isinstance(value, str) and value.rstrip().endswith("%")


def is_dollars(value: object) -> bool:
    return isinstance(value, str) and _DOLLARS.search(value.strip().lower()) is not None


def number(value: object) -> Decimal:
    found = _readings(value)
    if len(found) > 1 and "," not in str(value):
        return min(found)
    if len(found) > 1 and not is_dollars(value):
        raise ValueError(f"is ambiguous: the comma in {shown(value)} could mark thousands or decimals")
    return max(found)


def dollars(value: object) -> Decimal:
    """Money has no third decimal, so the comma in "5,000" marks thousands."""
    return max(_readings(value)) if "," in str(value) else number(value)


def price(value: object, near: Decimal | None) -> Decimal:
    """The market's price, `near`, settles what "98,000" means."""
    if near is None:
        return number(value)
    for reading in _readings(value):
        if near / _PRICE_FACTOR <= reading <= near * _PRICE_FACTOR:
            return reading
    raise ValueError(f"is {shown(value)}, which is no price for a market at {plain(near)}")


def percent(value: object) -> Decimal:
    return number(str(value).strip().removesuffix("%") if is_percent(value) else value)


def distance_pct(value: object) -> Decimal:
    """A stop's distance from a price."""
    if (found := abs(percent(value))) < _LEAST_BARE_PCT and not is_percent(value):
        raise ValueError(f"is {shown(value)}, which could mean {plain(found)}% or {plain(found * 100)}%. Add a % sign")
    return found


def multiple(value: object) -> Decimal:
    """A number that may be over 1, or a percentage."""
    return percent(value) / 100 if is_percent(value) else number(value)


def share(value: object) -> Decimal:
    """A part of a whole. One over 1 can only be a percentage."""
    if ratio := re.fullmatch(r"([0-9]{1,3}(?:\.[0-9])?) ?/ ?([1-9][0-9]{0,2})", str(value).strip()):
        value = f"{Decimal(ratio[1]) / Decimal(ratio[2]):.4%}"
    found = _SHARES.get(str(value).strip().lower()) or multiple(value)
    if found > 1 and not is_percent(value):
        found /= 100
    if not 0 < found <= 1:
        raise ValueError(f"is {shown(value)}, and must be from 0 to 1")
    return found


def seconds(value: object) -> Decimal:
    span = span_ms(value) if isinstance(value, str) else None
    return number(value) if span is None else Decimal(span // SECOND_MS)


def flag(value: object) -> bool:
    return Flag().read(value)


def text(value: object, most: int = LONGEST_WHY) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = " ".join(value)
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {shown(value)}")
    return line(value, most) or ""


def line(value: object, most: int = LONGEST_WHY) -> str | None:
    """Text that is safe in an order, a log and a terminal."""
    if not isinstance(value, str):
        return None
    return " ".join("".join(each if each.isprintable() else " " for each in value[:most]).split()) or None


def words(value: object) -> list[str]:
    """The words of a name, however they are joined: `stop_loss`, `Stop Loss`, `stopLoss`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", line(value, 64) or "").lower())


def key_of(name: object) -> str:
    return "_".join(words(name))


def _readings(value: object) -> set[Decimal]:
    """Each number that the value could mean: one, or two for the likes of "98,000"."""
    if not isinstance(value, str):
        return {read_number(value)}
    written = _DOLLARS.sub("", _DRESSING.sub("", line(value, 100) or "").lower())
    scale = 1000 if written.endswith("k") else 1
    written = written.removesuffix("k")
    spellings = [
        written.translate(dict.fromkeys(map(ord, marks))) for form, marks in _GROUPED if form.fullmatch(written)
    ]
    found = set()
    for spelling in (written, *spellings):
        try:
            found.add(read_number(spelling.replace(",", ".")) * scale)
        except ValueError:
            continue
    if not found:
        raise ValueError(f"must be a number, not {shown(line(value, 100) or '')}")
    return found
