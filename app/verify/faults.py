"""The two ways in which a check ends badly."""

_LONGEST_SHOWN = 70


class Fault(Exception):
    """The ledger, or a score that was published from it, is wrong."""


class CannotCheck(Exception):
    """Something needed could not be had, which says nothing against the ledger."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


def shown(value: object, longest: int = _LONGEST_SHOWN) -> str:
    """A stranger's value in a message: short, and harmless in a terminal."""
    text = str(value)
    return text[:longest].encode("unicode_escape").decode() + ("..." if len(text) > longest else "")
