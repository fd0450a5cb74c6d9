"""Results as a table for people, or as CSV or JSON for programs."""

import decimal
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from hss_assets.storage.tables.export import as_text, write_csv, write_json

FORMATS = ("table", "csv", "json")

_WIDEST_CELL = 120


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], form: str) -> None:
    if form == "json":
        write_json(sys.stdout, columns, rows)
    elif form == "csv":
        write_csv(sys.stdout, columns, rows)
    else:
        print_table(columns, rows, _WIDEST_CELL)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], widest: int | None = None) -> None:
    rows = list(rows)
    numeric = [
        any(isinstance(row[i], int | float | decimal.Decimal) for row in rows) for i in range(len(columns))
    ]
    lines = [[_one_line(as_text(value), widest) for value in row] for row in (columns, *rows)]
    widths = [max(len(line[i]) for line in lines) for i in range(len(columns))]
    # The last column may run long without drawing the rule out with it.
    lines.insert(1, ["-" * min(width, _WIDEST_CELL) for width in widths])
    for line in lines:
        cells = (
            c.rjust(w) if right else c.ljust(w) for c, w, right in zip(line, widths, numeric, strict=True)
        )
        print("  ".join(cells).rstrip())


def printable_line(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _one_line(text: str, widest: int | None) -> str:
    """Control characters would reach the terminal as commands."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
    return text if widest is None or len(text) <= widest else f"{text[: widest - 1]}…"
