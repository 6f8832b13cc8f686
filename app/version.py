"""Which release this is."""

from functools import cache
from importlib.metadata import version


@cache
def release_version() -> str:
    """The installed package's version, such as "1.4.0"."""
    return version("skill-league")
