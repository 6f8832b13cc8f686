"""Prints untrusted text so that it cannot control the terminal, or pass for another row."""

import sys
import unicodedata

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from app.admin.reports import Report


def escaped(text: str) -> str:
    """Control, direction and other invisible characters are spelt out, as in `\\x1b`."""
    return "".join(ascii(char)[1:-1] if _acts(char) else char for char in text)


def print_report(report: Report) -> None:
    """A table in a terminal. In a pipe, a line for each row with tabs between its cells."""
    if not sys.stdout.isatty():
        lines = "\n".join("\t".join(map(escaped, row)) for row in (report.columns, *report.rows))
        print(lines.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    elif not report.rows:
        print(f"{report.title}: none.")
    else:
        columns = (Column(name, overflow="fold") for name in report.columns)
        table = Table(*columns, title=report.title, title_justify="left", box=box.SIMPLE_HEAD)
        for row in report.rows:
            table.add_row(*(Text(escaped(cell)) for cell in row))
        Console().print(table)


def _acts(char: str) -> bool:
    return unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp")
