"""Results as a table for people, or as CSV or JSON for programs."""

import base64
import csv
import datetime as dt
import decimal
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

FORMATS = ("table", "csv", "json")

_WIDEST_CELL = 120
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], form: str) -> None:
    """CSV and JSON are written as the rows arrive."""
    if form == "json":
        _print_json(columns, rows)
    elif form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(v) if isinstance(v, str) else _text(v) for v in row] for row in rows)
    else:
        print_table(columns, rows, _WIDEST_CELL)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], widest: int | None = None) -> None:
    rows = list(rows)
    numeric = [
        any(isinstance(row[i], int | float | decimal.Decimal) for row in rows) for i in range(len(columns))
    ]
    lines = [[_one_line(_text(value), widest) for value in row] for row in (columns, *rows)]
    widths = [max(len(line[i]) for line in lines) for i in range(len(columns))]
    # The last column may run long without drawing the rule out with it.
    lines.insert(1, ["-" * min(width, _WIDEST_CELL) for width in widths])
    for line in lines:
        cells = (
            c.rjust(w) if right else c.ljust(w) for c, w, right in zip(line, widths, numeric, strict=True)
        )
        print("  ".join(cells).rstrip())


def _print_json(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    opening = "["
    for row in rows:
        sys.stdout.write(opening + json.dumps(dict(zip(columns, map(_plain, row), strict=True))))
        opening = ",\n "
    print("[]" if opening == "[" else "]")


def _plain(value: Any) -> Any:
    """The value in JSON's types."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, decimal.Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _text(value: Any) -> str:
    if isinstance(value, float | decimal.Decimal):
        return str(value)
    plain = _plain(value)
    return "" if plain is None else plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    runs = text.startswith(("=", "+", "-", "@", "\t", "\r")) and len(text) > 1 and not _NUMBER.fullmatch(text)
    return f"'{text}" if runs else text


def _one_line(text: str, widest: int | None) -> str:
    """Control characters would reach the terminal as commands."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
    return text if widest is None or len(text) <= widest else f"{text[: widest - 1]}…"
