"""The process that turns a workbook on its standard input into the delimited text of each sheet.

A sheet is held as a dense grid, so a few bytes can ask for any amount of memory, and then end the process.
"""

import csv
import io
import json
import re
import resource
import sys
import zipfile
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError
from python_calamine import SheetTypeEnum as Type
from python_calamine import SheetVisibleEnum as Visibility

_MEMORY_BYTES = 3 << 30
_MOST_CELLS = 20_000_000
_EXACT_DIGITS = 1e15
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]*\d,(?:\d{1,2}|\d{4,})\s*")
_HEAD_BYTES = 8 << 20
_NULL_DATE_1904 = re.compile(rb"""date1904\s*=\s*["'](?:1|true)|null-date [^>]*date-value\s*=\s*["']1904""")
_DATEMODE = re.compile(rb"\x22\x00\x02\x00([\x00\x01])\x00\x0e\x00\x02\x00")
"""In an .xls file, that record and the head of the next, CalcPrecision."""
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def _text(cell: Any, decimal: str, has_commas: bool) -> str:
    if isinstance(cell, str):
        return cell.replace("\r", "")
    if isinstance(cell, float):
        # A spreadsheet keeps 15 digits, so a longer id is shown as rounded.
        text = (f"{cell:.15g}" if abs(cell) < _EXACT_DIGITS else f"{cell:.14E}").replace(".", decimal)
        # A cell that is a number never reads two ways, whatever the text beside it shows.
        return text + "0" if has_commas and _LIKE_THOUSANDS.fullmatch(text) else text
    if isinstance(cell, datetime | date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        if moment.year == 1900 and moment.month == moment.day == 1:
            return _clock(moment - datetime(1899, 12, 31))
        return str(_to_the_second(moment)) if isinstance(cell, datetime) else cell.isoformat()
    if isinstance(cell, time):
        return _clock(datetime.combine(date.min, cell) - datetime.min)
    if isinstance(cell, timedelta):
        return _clock(cell)
    return cell.value if isinstance(cell, CellError) else str(cell)


def _to_the_second(moment: datetime) -> datetime:
    """A time that was filled down a column by addition drifts by milliseconds."""
    nearest = (moment + timedelta(milliseconds=500)).replace(microsecond=0)
    return nearest if abs(nearest - moment) < timedelta(milliseconds=50) else moment


def _clock(length: timedelta) -> str:
    minutes, seconds = divmod(round(length.total_seconds()), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")


def _sheets(content: bytes, separator: str, decimal: str) -> dict[str, Any]:
    book, sheets, cells = CalamineWorkbook.from_filelike(io.BytesIO(content)), {}, 0
    for about in book.sheets_metadata:
        if (about.typ, about.visible) != (Type.WorkSheet, Visibility.Visible):
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
        if sheet.end is None:
            continue
        cells += (sheet.end[0] + 1) * (sheet.end[1] + 1)
        if cells > _MOST_CELLS:
            return {"error": f"its sheets span over {_MOST_CELLS:,} cells. Save it as CSV."}
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        has_commas = decimal == "," or any(
            isinstance(cell, str) and "," in cell and _DECIMAL_COMMA.fullmatch(cell)
            for row in rows
            for cell in row
        )
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        writer.writerows([_text(cell, decimal, has_commas) for cell in row] for row in rows)
        sheets[about.name] = text.getvalue()
    return {"sheets": sheets, "counts_from_1904": _counts_from_1904(content)}


def _counts_from_1904(content: bytes) -> bool:
    """The library knows, but does not tell."""
    if not content.startswith(b"PK"):
        return (found := _DATEMODE.search(content)) is not None and found[1] == b"\x01"
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            if name.lower().replace("\\", "/") in ("xl/workbook.xml", "content.xml"):
                with archive.open(name) as part:
                    return _NULL_DATE_1904.search(part.read(_HEAD_BYTES)) is not None
    return False


def main() -> None:
    for limit, size in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, _MEMORY_BYTES)):
        # A lower limit may be set already.
        with suppress(ValueError):
            resource.setrlimit(limit, (size, size))
    try:
        answer = _sheets(sys.stdin.buffer.read(), *sys.argv[1:3])
    except PasswordError:
        answer = {"error": "it is a workbook with a password. Save it without one."}
    except CalamineError as cause:
        mend = "Copy it again. Delete any stray cell far from the table."
        answer = {"error": f"it is damaged, too large or no workbook ({cause}). {mend}"}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
