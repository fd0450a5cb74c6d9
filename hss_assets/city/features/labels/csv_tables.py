"""The columns that we need of a user's CSV file, however a spreadsheet saved it."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from hss_assets.errors import InputError

LINE = "line"
_SEPARATORS = ",;\t|"
_HEADER_LINES = 30
_LONGEST_LINE = 100_000


@dataclass(frozen=True)
class CsvTable:
    name: str
    separator: str
    rows: pl.DataFrame
    """Trimmed text, null where empty, and each row's `line`."""

    def refuse(self, bad: pl.Expr, column: str, mend: str) -> None:
        found = self.rows.filter(bad).select(LINE, column)
        if len(found):
            line, value = found.row(0)
            shown = "empty" if value is None else f'"{value[:60]}"'
            more = f" {len(found) - 1} more lines are like it." if len(found) > 1 else ""
            raise InputError(f"{self.name}, line {line}: {column} is {shown}. {mend}{more}")

    def numbers(self, columns: Sequence[str]) -> list[pl.Expr]:
        """The file as a whole decides whether its decimal mark is a point or a comma."""
        texts = {name: pl.col(name).str.replace_all(r"[\s'’]", "") for name in columns}

        def used(pattern: str) -> bool:
            found = self.rows.select(pl.any_horizontal(t.str.contains(pattern).any() for t in texts.values()))
            return bool(found.item())

        point, comma = (used(rf"{m}(\d{{1,2}}|\d{{4,}})$|(^0|\d{{4}}|[.,]\d+){m}\d+$") for m in (r"\.", ","))
        mark, group = (",", r"\.") if comma and not point else (r"\.", ",")
        shape = rf"^\+?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)({mark}\d*)?([eE][+-]?\d+)?$"
        numbers = []
        for name, text in texts.items():
            if not (point or comma):
                unclear = "," if self.separator == "," else "[.,]"
                self.refuse(text.str.contains(unclear), name, "Save the numbers without thousands marks.")
            number = text.str.replace_all(group, "").str.replace(",", ".").cast(pl.Float64, strict=False)
            is_good = text.is_null() | (text.str.contains(shape) & number.is_finite().fill_null(False))
            self.refuse(
                ~is_good, name, "It must be a number of 0 or more, with the decimal mark of the rest."
            )
            numbers.append(number.alias(name))
        return numbers


def read_table(file: Path, name: str, required: Sequence[str], optional: Sequence[str] = ()) -> CsvTable:
    """An optional column that the file lacks is empty."""
    skipped, separator, line_end, header = _find_header(file, name, required)
    wanted = {column: _folded(column) for column in (*required, *optional)}
    if twice := [column for column, folded in wanted.items() if header.count(folded) > 1]:
        raise InputError(f"{name} has two columns named {twice[0]}. Keep one.")
    # The spare column catches a row that an unquoted separator has shifted.
    places = [str(place) for place in range(len(header) + 1)]
    try:
        cells = pl.read_csv(
            file,
            has_header=False,
            schema=dict.fromkeys(places, pl.String),
            separator=separator,
            eol_char=line_end,
            skip_lines=skipped,
            encoding="utf8-lossy",
            truncate_ragged_lines=True,
            missing_columns="insert",
            glob=False,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name} is not well-formed CSV. Check that its quotes are closed.") from error
    sources = {c: pl.col(places[header.index(f)]) if f in header else pl.lit("") for c, f in wanted.items()}
    sources["a field past the header"] = pl.col(places[-1])
    rows = cells.with_row_index(LINE, skipped + 1).select(
        LINE, **{column: source.str.strip_chars().replace("", None) for column, source in sources.items()}
    )
    is_header = pl.col(required[0]).eq_missing(rows[required[0]][0])
    table = CsvTable(
        name, separator, rows.filter(~is_header, pl.any_horizontal(pl.col(wanted).is_not_null()))
    )
    spare = "a field past the header"
    table.refuse(pl.col(spare).is_not_null(), spare, f"Put a value that holds {separator!r} in quotes.")
    return table


def _find_header(file: Path, name: str, required: Sequence[str]) -> tuple[int, str, str, list[str]]:
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        lines = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEADER_LINES))
    if lines and "\0" in lines[0]:
        raise InputError(f'{name} is not a CSV file in UTF-8. Save it as "CSV UTF-8".')
    missing = list(required)
    for skipped, line in enumerate(lines):
        for separator in _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator), [])
            header = [_folded(field) for field in fields]
            lacking = [column for column in required if _folded(column) not in header]
            if not lacking:
                return skipped, separator, "\r" if line.endswith("\r") else "\n", header
            missing = min(missing, lacking, key=len)
    raise InputError(f"{name} has no column {', '.join(missing)}. Check its header row.")


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
