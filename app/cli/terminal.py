"""Prints untrusted text so that it cannot control the terminal, or pass for another row."""

import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from app.admin.reports import Report
from app.cli.options import escaped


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
