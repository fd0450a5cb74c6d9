"""The columns that we need of a user's CSV file or workbook, however a spreadsheet saved it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hss_assets.errors import InputError
from hss_assets.storage.delimited import read_whole

LINE = "line"


@dataclass(frozen=True)
class CsvTable:
    name: str
    points_expected: bool
    rows: pl.DataFrame
    """Trimmed text, null where empty, and each row's `line`."""
    absent: frozenset[str]
    """The optional columns that the file lacks."""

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
                unclear = "," if self.points_expected else "[.,]"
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
    wanted = {column: _folded(column) for column in (*required, *optional)}

    def missing_in(header: Sequence[str]) -> list[str]:
        names = set(map(_folded, header))
        return [column for column in required if wanted[column] not in names]

    # TABULA's own tables have notes in a Windows code page, in columns that are not used.
    block = read_whole(file, name, missing_in, "Check its header row.", lambda _: 1, errors="replace")
    header = list(map(_folded, block.header))
    if twice := [column for column, folded in wanted.items() if header.count(folded) > 1]:
        raise InputError(f"{name} has two columns named {twice[0]}. Keep one.")
    sources = {
        c: pl.nth(header.index(f)) if f in header else pl.lit(None, pl.String) for c, f in wanted.items()
    }
    rows = block.cells.select(pl.Series(LINE, block.lines), **sources)
    is_header = pl.col(required[0]).eq_missing(block.header[header.index(wanted[required[0]])])
    rows = rows.filter(~is_header, pl.any_horizontal(pl.col(wanted).is_not_null()))
    absent = frozenset(column for column, folded in wanted.items() if folded not in header)
    return CsvTable(name, block.points_expected, rows, absent)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
