"""Finds the files that are at the top of a checkout, but inside the package in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def resource(name: str) -> Path:
    """`static`, `llms.txt` or `scoring.md`."""
    bundled = _PACKAGE / "bundled" / name
    return bundled if bundled.exists() else _PACKAGE.parent / name
