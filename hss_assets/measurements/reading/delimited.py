"""Delimited text as people save it, cut into blocks of well-formed rows and a list of the rest."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TextIO

import numpy as np
import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.reading.blocks import MAX_COLUMNS, Block, Rejection, text_schema
from hss_assets.measurements.reading.headers import NoHeader, kind_of, missing_columns, spells_out_series
from hss_assets.measurements.reading.last_line import is_cut_short
from hss_assets.measurements.settings import Collector
from hss_assets.wording import counted

BLOCK_CHARS = 8 << 20
MAX_LINE_CHARS = 1 << 20
_HEAD_LINES = 200
_LINES_PER_RECORD = 50
_DESCRIPTION_LINES = 5
_LINES_COMPARED = 50
_SEPARATORS = ",;\t|"
_FIGURE = re.compile(r"^\s*[-+.]?\d|\d\d")


@dataclass(frozen=True)
class _Shape:
    header: tuple[str, ...]
    separator: str
    least_fields: int
    """Unnamed columns at the end of the header may be left off a row."""
    lines_above_data: int
    warnings: tuple[str, ...] = ()


def read_delimited(stream: TextIO, collector: Collector) -> Iterator[Block]:
    """Yield at least one block, so that a file with only a header still has its columns."""
    # In a wide table each cell becomes a row.
    size = BLOCK_CHARS // 4 if collector.values else BLOCK_CHARS
    text = _next_text(stream, size)
    shape = _find_shape(text.split("\n", _HEAD_LINES + 20)[: _HEAD_LINES + 20], collector)
    text = "".join(text.split("\n", shape.lines_above_data)[shape.lines_above_data :])
    first_line = shape.lines_above_data + 1
    while True:
        if text and not text.endswith("\n"):
            yield _split_open_ended(text, first_line, shape)
            return
        block, line_count = _split(text, first_line, shape)
        yield block
        first_line += line_count
        if not (text := _next_text(stream, size)):
            return


def _next_text(stream: TextIO, size: int) -> str:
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


def _record(lines: Sequence[str], at: int, separator: str) -> tuple[list[str] | None, int]:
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


def _find_shape(head: list[str], collector: Collector) -> _Shape:
    if not any(line.strip() for line in head):
        raise NoHeader("it is empty.")
    _refuse_long(max(head, key=len))
    header, separator, above = _find_header(head, collector)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"it has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}.")
    below = [_record(head, at, separator)[0] or [] for at in range(above, min(above + 20, len(head)))]
    described = 0
    while described < min(_DESCRIPTION_LINES, len(below)) and _describes_columns(header, below[described]):
        described += 1
    if kind_of(header, collector) == "meters" or not any(map(_has_figure, below[described:])):
        described = 0
    skipped = [str(above + n + 1) for n in range(described) if any(map(str.strip, below[n]))]
    warnings = (f"Line {', '.join(skipped)} under the header held no data, and was skipped.",)

    filled = [fields for fields in below[described:] if any(map(str.strip, fields))]
    spare = min((len(fields) - len(header) for fields in filled), default=0)
    if spare > 0 and not any(field.strip() for fields in filled for field in fields[len(header) :]):
        header += ("",) * spare
    named = max((index + 1 for index, name in enumerate(header) if name), default=len(header))
    return _Shape(header, separator, named, above + described, warnings if skipped else ())


def _find_header(head: list[str], collector: Collector) -> tuple[tuple[str, ...], str, int]:
    """The first line that names the columns the collector needs, its separator and its last line."""
    given = collector.header_line
    candidates = range(_HEAD_LINES) if given is None else [max(given - 1, 0)]
    nearest: tuple[list[str], tuple[str, ...], int] | None = None
    for at in (at for at in candidates if at < len(head) and head[at].strip()):
        for separator in collector.separator or sorted(_SEPARATORS, key=head[at].count, reverse=True):
            fields, line_count = _record(head, at, separator)
            if not fields or (len(fields) < 2 and nearest):
                continue
            header = tuple("" if given == 0 else " ".join(name.split()) for name in fields)
            missing = missing_columns(header, collector)
            if not missing:
                return header, separator, 0 if given == 0 else at + line_count
            if not nearest or (len(missing), -len(header)) < (len(nearest[0]), -len(nearest[1])):
                nearest = (missing, header, at + 1)
    if head[0].upper().startswith("100,NEM1"):
        raise InputError(
            "it is an Australian NEM12 or NEM13 file, which is not a table. "
            "Give the collector a `function` that turns its records into rows."
        )
    if not nearest:
        raise NoHeader("no line of it is a header. Check `header_line`.")
    missing, header, line = nearest
    shown = ", ".join(header[:12])[:300] + (", …" if len(header) > 12 else "")
    raise NoHeader(
        f"no header has the column {'; '.join(missing)}. The nearest is line {line}: {shown}. "
        "Add the column, or map this export's columns in the collector's settings."
    )


def _has_figure(fields: Sequence[str]) -> bool:
    return any(map(_FIGURE.search, fields))


def _describes_columns(header: tuple[str, ...], fields: list[str]) -> bool:
    """A row of units or types. A row that names a meter is data, however bad."""
    return bool(fields) and not _has_figure(fields) and not spells_out_series(header, fields)


def _split_open_ended(text: str, first_line: int, shape: _Shape) -> Block:
    """Many programs write no final line end, so the last line is refused only if it looks cut."""
    *above, last = text.rsplit("\n", _LINES_COMPARED + 1)[-_LINES_COMPARED - 1 :]
    cells = [line.rpartition(shape.separator)[2] for line in above if line.strip()]
    if not is_cut_short(last.rpartition(shape.separator)[2], cells):
        block, line_count = _split(text + "\n", first_line, shape)
        return replace(block, open_line=first_line + line_count - 1)
    block, line_count = _split(text.removesuffix(last), first_line, shape)
    reason = (
        "The file ends in the middle of this line. Copy it again; or if the line is whole, add a line end."
    )
    cut = Rejection(first_line + line_count, reason, last)
    return replace(block, malformed=[*block.malformed, cut], open_line=cut.line)


def _split(text: str, first_line: int, shape: _Shape) -> tuple[Block, int]:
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


def _read_even_rows(data: bytes, shape: _Shape) -> pl.DataFrame | None:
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
    lines: list[str], first_line: int, shape: _Shape, malformed: list[Rejection], spanning: dict[int, str]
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
        fields, line_count = _record(lines, at, shape.separator)
        if fields is None or (line_count > 1 and not shape.least_fields <= len(fields) <= width):
            malformed.append(Rejection(first_line + at, "A quote is not closed properly.", lines[at]))
        elif not shape.least_fields <= len(fields) <= width:
            reason = f"The row has {counted(len(fields), 'field')}, and the header has {shape.least_fields}."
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
