"""The two ways in which a check fails."""

_LONGEST_SHOWN = 70


class Fault(Exception):
    """The ledger, or a score that was published from it, is wrong."""


class CannotCheck(Exception):
    """An input is unavailable, which does not mean that the ledger is wrong."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


def shown(value: object, longest: int = _LONGEST_SHOWN) -> str:
    """Quotes an untrusted value for a message: short, and harmless in a terminal."""
    text = str(value)
    return text[:longest].encode("unicode_escape").decode() + ("..." if len(text) > longest else "")
