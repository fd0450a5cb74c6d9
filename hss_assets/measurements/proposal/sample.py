"""The table in a file whose columns nobody has named yet: where its data begin, and its columns."""

import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.units import find_unit
from hss_assets.measurements.proposal.vocabulary import words_of
from hss_assets.measurements.reading.documents import chosen_sheets, is_json, read_document, unpacked
from hss_assets.measurements.reading.headers import find_column
from hss_assets.measurements.reading.numbers import read_numbers
from hss_assets.measurements.reading.spellings import TwoWays
from hss_assets.measurements.reading.timestamps import Timestamps, read_timestamps
from hss_assets.measurements.settings import Collector
from hss_assets.storage.blocks import Block
from hss_assets.storage.delimited import SEPARATORS, Head, next_text, record_at, split
from hss_assets.storage.workbooks import is_workbook
from hss_assets.text import open_text

_MOST_CHARS = 16 << 20
_HEAD_LINES = 250
_MOSTLY = 0.8
_MOST_ROWS_OF_UNITS = 1
_DAY = re.compile(
    r"\d{4}[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d\d|\d\d?[-/.]\d{4}\b|[^\W\d]{3}[ ,.-]+\d\d|\d[ "
    r".-]+[^\W\d]{3,9}[ .-]+\d\d"
    r"|^(?:19|20)\d\d(?:[01]\d[0-3]\d.{0,9})?$|^1\d{9}(?:\d{3})?$|^[34]\d{4}(?:[.,]\d+)?$"
)
_WITH_UNIT = r"^(-?[0-9][0-9.,]*) ?(\p{L}{1,6}[3³]?)$"
_FIGURE = re.compile(r"[^\w\s]?\s?-?[\d.,' ]*\d ?\S{0,6}")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    """As settings name it: its title, or `#3`."""
    title: str
    described: str
    """With what the rows under the header say of it, such as its unit."""
    text: pl.Series
    points_expected: bool

    @property
    def label(self) -> str:
        """As people name it."""
        return self.title or self.name

    @cached_property
    def words(self) -> str:
        return words_of(self.described)

    @cached_property
    def spelt(self) -> TwoWays:
        return read_numbers(self.text, self.points_expected, money=True)

    @cached_property
    def numbers(self) -> pl.Series | None:
        """By the decimal mark that fits most. None unless most of it is numbers."""
        first, second = self.spelt.first, self.spelt.second
        best = second if second is not None and second.count() > first.count() else first
        return best if best.count() >= _MOSTLY * self.spelt.text.count() > 0 else None

    @cached_property
    def distinct(self) -> list[str]:
        return self.text.drop_nulls().unique(maintain_order=True).to_list()

    def is_mostly(self, pattern: str) -> bool:
        return self.text.str.contains(pattern).sum() >= _MOSTLY * self.text.count() > 0


@dataclass(frozen=True)
class Sample:
    columns: list[Column]
    title: str
    """All that stands above the data, the header aside."""
    header_line: int

    @property
    def height(self) -> int:
        return len(self.columns[0].text)


def times_in(text: pl.Series, order: str | None = None) -> Timestamps | None:
    """None unless most of it is dates."""
    found = read_timestamps(text, Collector.model_validate({"date_order": order or "dmy"}))
    known = max(side.count() for side in (found.readings.first, found.readings.second) if side is not None)
    return found if known >= _MOSTLY * text.count() > 0 else None


def read_sample(opener: Callable[[], BinaryIO], path: str, collector: Collector) -> Sample:
    with unpacked(opener) as stream:
        if is_workbook(stream):
            texts = sorted(chosen_sheets(stream, collector).values(), key=len, reverse=True)
        elif is_json(path):
            return _sample(next(read_document(stream, path, "", collector)), [], "", 1)
        else:
            texts = [next_text(open_text(stream, collector.encoding), _MOST_CHARS)]
    for text in texts:
        if found := _table(next_text(io.StringIO(text), _MOST_CHARS), collector.separator):
            return found
    raise InputError("no line of it has both a date and a number, so it holds no readings.")


def _table(text: str, separator: str | None) -> Sample | None:
    lines = text.split("\n", _HEAD_LINES)[:_HEAD_LINES]
    found = []
    for candidate in separator or SEPARATORS:
        rows = [
            [cell.strip() for cell in record_at(lines, at, candidate)[0] or []] for at in range(len(lines))
        ]
        data = [at for at, row in enumerate(rows) if _is_data(row)]
        if data:
            width, count = Counter(len(rows[at]) for at in data).most_common(1)[0]
            first = _first_of([at for at in data if len(rows[at]) == width], rows)
            header = _header(rows, first)
            # Decimal commas split every row alike, but not the header.
            fits = header is not None and len(rows[header]) >= _filled_width(rows[first])
            found.append(((fits, count, candidate != ",", width), candidate, rows, first, header))
    if not found:
        return None
    _, separator, rows, first, header = max(found, key=lambda each: each[0])
    names = (
        ("",) * len(rows[first]) if header is None else tuple(" ".join(name.split()) for name in rows[header])
    )
    shape = Head(names, separator, first, rows[first:][:20]).shape()
    block = split(shape.data_of(text) + "\n", first + 1, shape)[0]
    title = " ".join(" ".join(dict.fromkeys(row)) for row in rows[: header or 0])
    return _sample(
        block, [] if header is None else rows[header + 1 : first], title, 0 if header is None else header + 1
    )


def _is_data(row: list[str]) -> bool:
    days = {at for at, cell in enumerate(row) if len(cell) < 60 and _DAY.search(cell)}
    return bool(days) and any(_FIGURE.fullmatch(cell) for at, cell in enumerate(row) if {at} != days)


def _first_of(data: list[int], rows: list[list[str]]) -> int:
    """A title may have a date and a number too, but then a header follows it, or it is less filled."""
    usual = Counter(sum(map(bool, rows[at])) for at in data).most_common(1)[0][0]
    full = next(at for at in data if 2 * sum(map(bool, rows[at])) > usual)
    names = [
        at
        for at in range(full, data[len(data) // 2])
        if _is_names(rows[at], usual) and rows[at] not in rows[:full]
    ]
    first = next(at for at in data if at > max(names, default=full - 1))
    # Its first readings may be empty.
    while (
        first and len(rows[first - 1]) == len(rows[first]) and _is_dated_alike(rows[first - 1], rows[first])
    ):
        first -= 1
    return first


def _is_dated_alike(row: list[str], below: list[str]) -> bool:
    at = next(at for at, cell in enumerate(below) if _DAY.search(cell))
    return re.sub(r"\d+", "9", row[at]) == re.sub(r"\d+", "9", below[at])


def _is_names(row: list[str], filled: int) -> bool:
    return (
        sum(map(bool, row)) >= max(filled, 2)
        and not any(map(_DAY.search, row))
        and not any(map(_FIGURE.fullmatch, row))
    )


def _filled_width(row: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _header(rows: list[list[str]], first: int) -> int | None:
    """Of the lines above the data, the nearest that names about as many columns as any does."""
    counts = {at: len(set(rows[at]) - {""}) for at in range(first)}
    most = max(counts.values(), default=0)
    named = [at for at, count in counts.items() if count >= max(0.7 * most, 1) and len(rows[at]) > 1]
    is_units = re.compile(r"[\[(]?(|[kMG]?Wh?|m[3³]|°?[CF]|[-%€£$]|therms?)[\])]?", re.IGNORECASE).fullmatch
    titled = [
        at for at in named if not all(map(is_units, rows[at][1:])) and at >= named[-1] - _MOST_ROWS_OF_UNITS
    ]
    return max(titled or named, default=None)


def _sample(block: Block, below: list[list[str]], title: str, header_line: int) -> Sample:
    cells = block.cells.select(pl.all().str.replace(r'^="(.*)"$', "$1").str.strip_chars().replace("", None))
    is_header = pl.all_horizontal(
        True, *(pl.nth(at).eq_missing(name) for at, name in enumerate(block.header) if name)
    )
    cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()), ~is_header | (not any(block.header)))
    if cells.is_empty():
        raise InputError("it has no rows.")
    columns = []
    for at, (name, text) in enumerate(zip(block.header, cells, strict=True)):
        is_plain = name and find_column(block.header, name) == at and not re.search("[{}]", name)
        units = [row[at] for row in below[-1:] if at < len(row)]
        if (own := text.str.extract(_WITH_UNIT, 2).drop_nulls().unique()).len() == 1 and find_unit(own[0]):
            units, text = own.to_list(), text.str.replace(_WITH_UNIT, "$1")
        described = " ".join([name, *(unit if "[" in unit else f"[{unit}]" for unit in units if unit)])
        columns.append(
            Column(name if is_plain else f"#{at + 1}", name, described, text, block.points_expected)
        )
    return Sample(columns, title, header_line)
