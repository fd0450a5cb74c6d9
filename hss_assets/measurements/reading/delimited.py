"""A collector's delimited text: its header, the rows of units under that, and a last line that may be cut."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from hss_assets.measurements.reading.headers import kind_of, missing_columns, spells_out_series
from hss_assets.measurements.reading.last_line import is_cut_short
from hss_assets.measurements.settings import Collector
from hss_assets.storage.blocks import Block, Rejection
from hss_assets.storage.delimited import Head, Shape, next_text, split

BLOCK_CHARS = 8 << 20
_DESCRIPTION_LINES = 5
_LINES_COMPARED = 50
_FIGURE = re.compile(r"^\s*[-+.]?\d|\d\d")


def first_text(stream: TextIO, collector: Collector) -> str:
    return next_text(stream, _block_chars(collector))


def read_delimited(text: str, stream: TextIO, collector: Collector) -> Iterator[Block]:
    """`text` is the stream's `first_text`. There is at least one block, so a bare header has its columns."""
    return _blocks(text, stream, _find_shape(text, collector), _block_chars(collector))


def _block_chars(collector: Collector) -> int:
    # In a wide table each cell becomes a row.
    return BLOCK_CHARS // 4 if collector.values else BLOCK_CHARS


def _blocks(text: str, stream: TextIO, shape: Shape, size: int) -> Iterator[Block]:
    text, first_line = shape.data_of(text), shape.lines_above_data + 1
    while True:
        if text and not text.endswith("\n"):
            yield _split_open_ended(text, first_line, shape)
            return
        block, line_count = split(text, first_line, shape)
        yield block
        first_line += line_count
        if not (text := next_text(stream, size)):
            return


def _find_shape(text: str, collector: Collector) -> Shape:
    mend = "Add the column, or map this export's columns: `hss collector try` proposes the settings."
    head = Head.find(
        text,
        lambda header: missing_columns(header, collector),
        mend,
        collector.separator,
        collector.header_line,
    )
    header, below, described = head.header, head.below, 0
    while described < min(_DESCRIPTION_LINES, len(below)) and _describes_columns(header, below[described]):
        described += 1
    if kind_of(header, collector) == "meters" or not any(map(_has_figure, below[described:])):
        described = 0
    skipped = [str(head.last_line + n + 1) for n in range(described) if any(map(str.strip, below[n]))]
    warnings = (f"Line {', '.join(skipped)} under the header held no data, and was skipped.",)
    return replace(head.shape(described), warnings=warnings if skipped else ())


def _has_figure(fields: Sequence[str]) -> bool:
    return any(map(_FIGURE.search, fields))


def _describes_columns(header: tuple[str, ...], fields: list[str]) -> bool:
    """A row of units or types. A row that names a meter is data, however bad."""
    return bool(fields) and not _has_figure(fields) and not spells_out_series(header, fields)


def _split_open_ended(text: str, first_line: int, shape: Shape) -> Block:
    """Many programs write no final line end, so the last line is refused only if it looks cut."""
    *above, last = text.rsplit("\n", _LINES_COMPARED + 1)[-_LINES_COMPARED - 1 :]
    cells = [line.rpartition(shape.separator)[2] for line in above if line.strip()]
    if not is_cut_short(last.rpartition(shape.separator)[2], cells):
        block, line_count = split(text + "\n", first_line, shape)
        return replace(block, open_line=first_line + line_count - 1)
    block, line_count = split(text.removesuffix(last), first_line, shape)
    reason = (
        "The file ends in the middle of this line. Copy it again; or if the line is whole, add a line end."
    )
    cut = Rejection(first_line + line_count, reason, last)
    return replace(block, malformed=[*block.malformed, cut], open_line=cut.line)
