"""Searches with RE2, whose time is linear in the text however large the pattern."""

from collections.abc import Callable

import re2  # type: ignore[import-untyped]


def detector(pattern: str) -> Callable[[str], bool]:
    """A test of whether `pattern` occurs in a text. One pass, at a few nanoseconds a byte."""
    options = re2.Options()
    options.never_capture = True
    options.log_errors = False
    options.max_mem = 16 << 20
    # A set only says whether it matched, at a fraction of the cost of a search for where.
    patterns = re2.Set.SearchSet(options)
    patterns.Add(pattern)
    patterns.Compile()
    # JSON can carry a lone surrogate, which UTF-8 cannot.
    return lambda text: bool(patterns.Match(text.encode(errors="replace")))
