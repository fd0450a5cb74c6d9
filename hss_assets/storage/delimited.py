"""Delimited text as people save it, cut into blocks of well-formed rows and a list of the rest."""

import csv
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from hss_assets.errors import InputError
from hss_assets.storage.blocks import MAX_COLUMNS, Block, Rejection, text_schema
from hss_assets.storage.workbooks import is_workbook, read_sheets
from hss_assets.text import open_text
from hss_assets.wording import counted

MAX_LINE_CHARS = 1 << 20
_HEAD_LINES = 200
_LINES_BELOW = 20
_LINES_PER_RECORD = 50
SEPARATORS = ",;\t|"

Header = tuple[str, ...]
Missing = Callable[[Header], list[str]]
"""Gives the columns that a line would need to be the header."""


class NoHeader(InputError):
    """The file is not the table that was looked for."""


@dataclass(frozen=True)
class Shape:
    header: Header
    separator: str
    least_fields: int
    """Unnamed columns at the end of the header may be left off a row."""
    lines_above_data: int
    warnings: tuple[str, ...] = ()

    def data_of(self, text: str) -> str:
        return "".join(text.split("\n", self.lines_above_data)[self.lines_above_data :])


@dataclass(frozen=True)
class Head:
    header: Header
    separator: str
    last_line: int
    below: list[list[str]]
    """The fields of the next few lines."""

    @classmethod
    def find(
        cls, text: str, missing_in: Missing, mend: str, separators: str | None = None, line: int | None = None
    ) -> "Head":
        """The first line that lacks no column. `line` is where it must be, or 0 for a file without one."""
        lines = text.split("\n", _HEAD_LINES + _LINES_BELOW)[: _HEAD_LINES + _LINES_BELOW]
        if not any(map(str.strip, lines)):
            raise NoHeader("it is empty.")
        _refuse_long(max(lines, key=len))
        candidates = range(_HEAD_LINES) if line is None else [max(line - 1, 0)]
        nearest: tuple[list[str], Header, int] | None = None
        for at in (at for at in candidates if at < len(lines) and lines[at].strip()):
            for separator in separators or sorted(SEPARATORS, key=lines[at].count, reverse=True):
                fields, line_count = record_at(lines, at, separator)
                if not fields or (len(fields) < 2 and nearest):
                    continue
                header = tuple("" if line == 0 else " ".join(name.split()) for name in fields)
                if not (missing := missing_in(header)):
                    end = 0 if line == 0 else at + line_count
                    below = range(end, len(lines))[:_LINES_BELOW]
                    return cls(
                        header, separator, end, [record_at(lines, n, separator)[0] or [] for n in below]
                    )
                if not nearest or (len(missing), -len(header)) < (len(nearest[0]), -len(nearest[1])):
                    nearest = (missing, header, at + 1)
        if not nearest:
            raise NoHeader(f"no line of it is a header. {mend if line is None else 'Check `header_line`.'}")
        missing, header, at = nearest
        shown = ", ".join(header[:12])[:300] + (", …" if len(header) > 12 else "")
        raise NoHeader(
            f"no header has the column {'; '.join(missing)}. The nearest is line {at}: {shown}. {mend}"
        )

    def shape(self, skipped: int = 0) -> Shape:
        """`skipped` lines under the header are no data."""
        header = self.header
        if len(header) > MAX_COLUMNS:
            raise InputError(f"it has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}.")
        filled = [fields for fields in self.below[skipped:] if any(map(str.strip, fields))]
        spare = min((len(fields) - len(header) for fields in filled), default=0)
        if spare > 0 and not any(field.strip() for fields in filled for field in fields[len(header) :]):
            header += ("",) * spare
        return Shape(header, self.separator, _named(header), self.last_line + skipped)


def _named(header: Header) -> int:
    return max((index + 1 for index, name in enumerate(header) if name), default=len(header))


def read_whole(
    file: Path, name: str, missing_in: Missing, mend: str, least_fields: Callable[[Header], int], errors: str
) -> Block:
    """A table that is good as a whole or not at all. Its cells are trimmed, and null where empty."""
    try:
        text, shape, counts_from_1904 = _find_table(file, missing_in, mend, errors)
        shape = replace(shape, least_fields=least_fields(shape.header))
        block, _ = split(shape.data_of(text) + "\n", shape.lines_above_data + 1, shape)
    except UnicodeDecodeError as cause:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8.") from cause
    except InputError as cause:
        raise InputError(f"{name}: {cause}") from cause
    for line, reason, _ in block.malformed:
        raise InputError(
            f"{name}, line {line}: {reason} A value that holds {shape.separator!r} needs quotes."
        )
    cells = block.cells.select(pl.all().str.strip_chars().replace("", None))
    return replace(block, cells=cells, counts_from_1904=counts_from_1904)


def _find_table(file: Path, missing_in: Missing, mend: str, errors: str) -> tuple[str, Shape, bool]:
    """Of a workbook, the one sheet that has the columns, and whether it counts days from 1904."""
    with file.open("rb") as stream:
        if not is_workbook(stream):
            text = next_text(open_text(stream, errors=errors), -1)
            return text, Head.find(text, missing_in, mend).shape(), False
        sheets = read_sheets(stream)
    found, refusal = {}, NoHeader("it is empty.")
    for title, text in sorted(sheets.items(), key=lambda sheet: len(sheet[1])):
        try:
            found[title] = text, Head.find(text, missing_in, mend, ",").shape()
        except NoHeader as error:
            refusal = error
    if len(found) > 1:
        raise InputError(
            f"its sheets {' and '.join(found)} each have the columns. Keep one, or hide the rest."
        )
    if not found:
        raise refusal
    return *found.popitem()[1], sheets.counts_from_1904


def next_text(stream: TextIO, size: int) -> str:
    """Whole lines, ending outside quotes unless a quote is never closed."""
    parts = [stream.read(size), _next_line(stream)]
    quotes = sum(part.count('"') for part in parts if '"' in part)
    while quotes % 2 and parts[-1] and len(parts) < _LINES_PER_RECORD:
        parts.append(_next_line(stream))
        quotes += parts[-1].count('"')
    text = "".join(parts)
    if "\0" in text:
        text = text.replace("\0", "")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _next_line(stream: TextIO) -> str:
    return _refuse_long(stream.readline(MAX_LINE_CHARS + 1))


def _refuse_long(line: str) -> str:
    if len(line) > MAX_LINE_CHARS:
        raise InputError(f"it has a line of over {MAX_LINE_CHARS:,} characters, so it is not a CSV table.")
    return line


def record_at(lines: Sequence[str], at: int, separator: str) -> tuple[list[str] | None, int]:
    """The fields of the record that starts on a line, and how many lines it takes."""
    if '"' not in lines[at]:
        return lines[at].split(separator), 1
    padding = re.compile(rf'" +(?={re.escape(separator)}|$)')
    following = (padding.sub('"', line) + "\n" for line in lines[at : at + _LINES_PER_RECORD])
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def split(text: str, first_line: int, shape: Shape) -> tuple[Block, int]:
    data = text.encode()
    codes = np.frombuffer(data, np.uint8)
    line_count = int(np.count_nonzero(codes == ord("\n")))
    quoted = '"' in text
    all_lines = cache(lambda: text.split("\n"))
    malformed: list[Rejection] = []
    spanning: dict[int, str] = {}

    cells = None
    if not quoted and np.count_nonzero(codes == ord(shape.separator)) == line_count * (len(shape.header) - 1):
        cells = _read_even_rows(data, shape)
    if cells is not None and cells.height == line_count:
        offsets = np.arange(line_count)
    else:
        cells, offsets = _read_mixed_rows(all_lines()[:-1], first_line, shape, malformed, spanning)

    def raw(lines: Sequence[int]) -> list[str]:
        return [spanning.get(line) or all_lines()[line - first_line] for line in lines]

    padded = quoted or " " in text or not text.isascii() or (shape.separator != "\t" and "\t" in text)
    points = shape.separator == ","
    block = Block(shape.header, cells, offsets + first_line, raw, points, padded, malformed, shape.warnings)
    return block, line_count


def _read_even_rows(data: bytes, shape: Shape) -> pl.DataFrame | None:
    """Polars refuses a row that is too long. With the right total, no row is then too short either."""
    schema = text_schema(len(shape.header))
    if not data:
        return pl.DataFrame(schema=schema)
    try:
        return pl.read_csv(
            data, has_header=False, separator=shape.separator, schema=schema, truncate_ragged_lines=False
        )
    except pl.exceptions.PolarsError:
        return None


def _read_mixed_rows(
    lines: list[str], first_line: int, shape: Shape, malformed: list[Rejection], spanning: dict[int, str]
) -> tuple[pl.DataFrame, np.ndarray]:
    """Regular lines go through Polars, and only the others through Python."""
    width, separator = len(shape.header), re.escape(shape.separator)
    field = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
    series = pl.Series(lines, dtype=pl.String)
    if width <= 100:
        regular = series.str.contains(f"^{field}(?:{separator}{field}){{{width - 1}}}$").to_numpy().copy()
    else:
        # The counted expression outgrows the regex engine.
        well_quoted = series.str.contains(f"^{field}(?:{separator}{field})*$")
        counts = series.str.replace_all('"[^"]*"', "").str.count_matches(shape.separator, literal=True)
        regular = (well_quoted & (counts == width - 1)).to_numpy().copy()

    rows: dict[int, list[str]] = {}
    resume = 0
    for at in np.flatnonzero(~regular).tolist():
        if at < resume or not lines[at].strip(f" \t\xa0{shape.separator}"):
            continue
        fields, line_count = record_at(lines, at, shape.separator)
        if fields is None or (line_count > 1 and not shape.least_fields <= len(fields) <= width):
            malformed.append(Rejection(first_line + at, "A quote is not closed properly.", lines[at]))
        elif not shape.least_fields <= len(fields) <= width:
            named = _named(shape.header)
            reason = f"The row has {counted(len(fields), 'field')}, and the header has {named}."
            malformed.append(Rejection(first_line + at, reason, lines[at]))
        else:
            rows[at] = fields + [""] * (width - len(fields))
            resume = at + line_count
            regular[at:resume] = False
            if line_count > 1:
                spanning[first_line + at] = "\n".join(lines[at:resume])

    data = "".join(line + "\n" for line, keep in zip(lines, regular.tolist(), strict=True) if keep)
    cells = _read_even_rows(data.encode(), shape)
    if cells is None or cells.height != regular.sum():
        raise InputError(f"the rows from line {first_line} on cannot be split into columns.")
    offsets = np.flatnonzero(regular)
    if rows:
        cells = pl.concat([cells, pl.DataFrame(list(rows.values()), text_schema(width), orient="row")])
        offsets = np.concatenate([offsets, list(rows)])
        order = np.argsort(offsets)
        cells, offsets = cells[order], offsets[order]
    return cells, offsets
