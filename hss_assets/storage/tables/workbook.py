"""Rows as an Excel workbook, written as they arrive. Text stays text, whatever it looks like."""

import datetime as dt
import decimal
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import xlsxwriter

from hss_assets.errors import InputError
from hss_assets.storage.tables.export import as_text

_MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_LONGEST_TEXT = 32_767
# Excel keeps 15 digits, and would round a longer id.
_LARGEST_WHOLE = 10**15
_TIME_FORMATS = {dt.datetime: "yyyy-mm-dd hh:mm:ss", dt.date: "yyyy-mm-dd", dt.time: "hh:mm:ss"}
_MEND = "Ask for less, or write Parquet or CSV."


def write_workbook(target: Path | IO[bytes], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Times are written as UTC, since a workbook knows no zones."""
    if len(columns) > _MOST_COLUMNS:
        raise InputError(f"A workbook holds {_MOST_COLUMNS:,} columns at most. {_MEND}")
    with xlsxwriter.Workbook(target, {"constant_memory": True, "use_zip64": True}) as book:
        sheet, bold = book.add_worksheet("Rows"), book.add_format({"bold": True})
        formats = {kind: book.add_format({"num_format": text}) for kind, text in _TIME_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        for place, name in enumerate(columns):
            sheet.set_column(place, place, max(19, len(name) + 2))
            sheet.write_string(0, place, name, bold)
        for line, row in enumerate(rows, 1):
            if line > _MOST_ROWS:
                raise InputError(f"A workbook holds {_MOST_ROWS:,} rows at most. {_MEND}")
            for place, value in enumerate(row):
                if isinstance(value, bool):
                    sheet.write_boolean(line, place, value)
                elif _is_number(value):
                    sheet.write_number(line, place, value)
                elif type(value) in formats and getattr(value, "year", 1900) >= 1900:
                    sheet.write_datetime(line, place, _in_utc(value), formats[type(value)])
                elif len(text := as_text(value)) > _LONGEST_TEXT:
                    raise InputError(
                        f"Row {line:,} of {columns[place]} has over {_LONGEST_TEXT:,} characters. " + _MEND
                    )
                elif value is not None:
                    _write_text(sheet, line, place, text)


def _write_text(sheet: Any, line: int, place: int, text: str) -> None:
    # XlsxWriter takes text of this shape for its own markup, and would not escape it.
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(line, place, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(line, place, text)


def _is_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | decimal.Decimal) and -_LARGEST_WHOLE < value < _LARGEST_WHOLE


def _in_utc(value: Any) -> Any:
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC)
    return value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value
