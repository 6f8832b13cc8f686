"""All rounding and formatting of money and sizes."""

from decimal import ROUND_HALF_EVEN, Context, Decimal

ZERO = Decimal(0)
ONE = Decimal(1)

_CASH_UNIT = Decimal("1e-8")
# Far below a cash unit, and far above the error of an average price that is kept to 28 digits.
_NOISE = Decimal("1e-18")
_SPLIT_UNIT = Decimal("1e-16")
# Wide enough that an absurd order reaches the risk limits and is refused there, instead of overflowing.
_WIDE = Context(prec=80, rounding=ROUND_HALF_EVEN)


def cash(amount: Decimal) -> Decimal:
    """Rounds a fee, a funding payment or the profit of one exit to 8 places, half to even."""
    return _WIDE.quantize(amount, _CASH_UNIT)


def cash_profit(amount: Decimal) -> Decimal:
    """Rounds a profit computed from an average price, whose rounding error must not tip an exact half."""
    return cash(_WIDE.quantize(amount, _NOISE))


def rescaled(value: Decimal, times: int, over: int) -> Decimal:
    """A size or a quote after a split, to 16 places: too fine to change an account by a cash unit."""
    return _WIDE.quantize(_WIDE.divide(_WIDE.multiply(value, times), over), _SPLIT_UNIT).normalize(_WIDE)


def percent_away(price: Decimal, pct: Decimal) -> Decimal:
    """Exactly that far above the price, or below it if `pct` is negative."""
    return _WIDE.divide(_WIDE.multiply(price, _WIDE.add(100, pct)), 100)


def round_down(value: Decimal, step: Decimal) -> Decimal:
    return _WIDE.multiply(_WIDE.divide_int(value, step), step)


def round_up(value: Decimal, step: Decimal) -> Decimal:
    below = round_down(value, step)
    return below if below == value else below + step


def plain(value: Decimal) -> str:
    """The number as it is published: no exponent, no trailing zeros, no negative zero."""
    text = str(value)
    if "E" in text:
        text = format(value, "f")
    if text[-1] != "0":
        return text
    if not value:
        return "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def as_percent(share: Decimal) -> str:
    return f"{plain(share * 100)}%"
