"""A table that a person keeps by hand, whose columns go by several names."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import polars as pl

from hss_assets.errors import InputError, OutageError
from hss_assets.measurements.reading.numbers import read_numbers
from hss_assets.measurements.reading.spellings import TwoWays
from hss_assets.measurements.reading.whole_columns import settle_days, settle_numbers
from hss_assets.storage.delimited import read_whole

_MOST_BYTES = 32 << 20


def folded(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


class HandTable:
    """`patterns` has an expression for each field, which a column's `folded` name must match as a whole.

    Of its alternatives, the first that some column matches wins.
    """

    def __init__(self, file: Path, patterns: Mapping[str, Sequence[str]], required: Sequence[str]) -> None:
        self.name = f"{file.parent.name}/{file.name}"

        def places(header: Sequence[str]) -> dict[str, list[int]]:
            names, found = list(map(folded, header)), dict[str, list[int]]()
            for field, alternatives in patterns.items():
                free = [i for i in range(len(names)) if not any(i in taken for taken in found.values())]
                matches = ([i for i in free if re.fullmatch(each, names[i])] for each in alternatives)
                if own := next(filter(None, matches), None):
                    found[field] = own
            return found

        def missing_in(header: Sequence[str]) -> list[str]:
            found = places(header)
            # A title is one cell, and may well be a column's name.
            is_title = sum(map(bool, header)) < 2
            missing = [field for field in required if field not in found]
            return missing or [f"{field} with a second column beside it" for field in required if is_title]

        try:
            if file.stat().st_size > _MOST_BYTES:
                raise InputError(f"{self.name} is over {_MOST_BYTES >> 20} MiB, which no such table is.")
            block = read_whole(file, self.name, missing_in, "Check its header row.", lambda _: 1, "strict")
        except OSError as cause:
            raise OutageError(f"{file} cannot be read: {cause.strerror}.") from cause
        found = places(block.header)
        for field, own in found.items():
            if len(own) > 1:
                names = " and ".join(block.header[i] for i in own)
                raise InputError(f"{self.name}: its columns {names} are both the {field}. Keep one.")
        self.header, self._block = block.header, block
        self.titles = {field: block.header[own[0]] for field, own in found.items()}
        cells = block.cells.select(
            pl.Series("line", block.lines),
            **{field: pl.nth(own[0]).str.replace(r'^="(.*)"$', "$1") for field, own in found.items()},
        )
        is_header = pl.all_horizontal(pl.col(field).eq_missing(title) for field, title in self.titles.items())
        self._cells = cells.filter(pl.any_horizontal(pl.col(found).is_not_null()), ~is_header)
        self.lines: list[int] = self._cells["line"].to_list()

    def texts(self, field: str) -> pl.Series:
        if field not in self.titles:
            return pl.Series([None] * len(self.lines), dtype=pl.String)
        return self._cells[field]

    def refusal(self, row: int, field: str, mend: str) -> InputError:
        text = self.texts(field)[row]
        shown = "empty" if text is None else f'"{text[:60]}"'
        return InputError(
            f"{self.name}, line {self.lines[row]}: {self.titles.get(field, field)} is {shown}. {mend}"
        )

    def spelt(self, field: str, without: str = "^$") -> TwoWays:
        """Its numbers under both decimal marks, `without` what this expression matches."""
        return read_numbers(
            self.texts(field).str.replace_all(without, "").str.strip_chars(), self._block.points_expected
        )

    def numbers(self, columns: Mapping[str, TwoWays]) -> list[list[float | None]]:
        with self._named():
            mend = "write it with no mark between thousands, and not with three decimals"
            settled = settle_numbers(self.lines, list(columns.values()), mend=mend)
        for (field, column), numbers in zip(columns.items(), settled, strict=True):
            self._refuse_unread(field, column.text, numbers, "It must be a number.")
        return settled

    def days(self, *fields: str) -> list[list[date | None]]:
        texts = [self.texts(field) for field in fields]
        with self._named():
            mend = "write the dates as 2024-03-31"
            settled = settle_days(self.lines, texts, mend=mend, counts_from_1904=self._block.counts_from_1904)
        for field, text, days in zip(fields, texts, settled, strict=True):
            self._refuse_unread(field, text, days, "It must be a date, such as 2024-03-31.")
        return settled

    def refuse_other(self, is_like: Callable[[str], object], mend: str) -> None:
        """For a column that is not read, though it seems meant to be."""
        for name in self.header:
            if name not in self.titles.values() and is_like(folded(name)):
                raise InputError(f"{self.name}: its column {name} is not understood. {mend}")

    def _refuse_unread(self, field: str, texts: pl.Series, values: Sequence[object], mend: str) -> None:
        for row, (text, value) in enumerate(zip(texts, values, strict=True)):
            if text is not None and value is None:
                raise self.refusal(row, field, mend)

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as cause:
            raise InputError(f"{self.name}: {cause}") from cause
