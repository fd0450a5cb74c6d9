"""Reads the lines that were appended to a file, so that they come out as in a reading of all of it.

A line is not read alone. Its file's header names its fields, all other lines settle its decimal mark and
date order, and its neighbours give it a duration or tell a marker from a value. So the head of the file and
its last lines are read twice, without what was added and with it. What differs between the two is the change.
"""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from hss_assets.measurements.model.lines import TOTAL_WORDS, hash_of
from hss_assets.measurements.reading.documents import has_plain_lines
from hss_assets.measurements.reading.outcome import Outcome
from hss_assets.measurements.reading.reader import Document, Reader

_HEAD_LINES = 250
"""More than are searched for a header."""
_USUAL_WORD_LINES = 10
_TOTAL = re.compile(TOTAL_WORDS.encode(), re.IGNORECASE)


@dataclass(frozen=True)
class Excerpt:
    head: bytes
    """The file's first lines; none if the `window` starts with them."""
    window: bytes
    """The last lines of the version before."""

    @classmethod
    def of(cls, path: str, head: bytes, end: bytes, size: int) -> "Excerpt | None":
        """From the first and last bytes of a file of `size`. None if it cannot be cut at line ends."""
        if not has_plain_lines(path, head):
            return None
        if len(end) == size:
            return cls(b"", end)
        first = b"".join(line + b"\n" for line in head.split(b"\n", _HEAD_LINES)[:-1])
        start = end.find(b"\n", max(len(first) - 1 - (size - len(end)), 0)) + 1
        return cls(first, end[start:]) if start and first.count(b"\n") > _HEAD_LINES // 10 else None

    def may_have_total(self, added: bytes) -> bool:
        """Only all the lines together show whether a last or a new one is their total."""
        lasts = (text.rstrip().rpartition(b"\n")[2] for text in (self.window, self.window + added))
        is_rare = bool(self.head) and len(_TOTAL.findall(self.window)) < _USUAL_WORD_LINES
        return is_rare and any(map(_TOTAL.search, (*lasts, added)))


@dataclass(frozen=True)
class Change:
    """Line numbers are those of the whole file."""

    outcome: Outcome
    """Of the whole new version."""
    added: dict[str, pl.DataFrame]
    """By their kind: the rows of new lines, and of old lines that now read otherwise."""
    removed: dict[str, pl.DataFrame]
    """What those old lines gave before."""
    context: pl.DataFrame
    """The measurements of the window, as they were."""
    lines_above: int
    """Above the window."""
    line_ends: int
    """In the version before."""


def read_change(
    make_reader: Callable[[], Reader], document: Document, excerpt: Excerpt, added: bytes, before: Outcome
) -> Change | None:
    """None if only a reading of the whole can tell. `document` is that of the version `before`."""

    def read(text: bytes, tally: dict[str, int]) -> tuple[Outcome, dict[str, pl.DataFrame]]:
        reader = make_reader()
        batches = list(reader.read([replace(document, open=lambda: io.BytesIO(text), tally=tally)]))
        kinds = {kind: [rows for own, rows in batches if own == kind] for kind, _ in batches}
        return reader.outcomes[document.id], {k: pl.concat(own, how="diagonal") for k, own in kinds.items()}

    text, head_lines = excerpt.head + excerpt.window, excerpt.head.count(b"\n")
    old, old_rows = read(text, before.tally)
    if old.error or not (old.last_line and before.last_line) or old.last_line <= head_lines:
        return None
    unread = Counter(before.tally)
    unread.subtract(Counter(old.tally) - Counter(before.tally))
    new, new_rows = read(text + added, dict(+unread))
    if new.error or new.kind != before.kind or not new.last_line:
        return None
    if new.conventions != before.conventions:
        return None

    offset = before.last_line - old.last_line
    line = pl.col("line")
    old_rows, new_rows = (
        {kind: own.filter(line > head_lines).with_columns(line + offset) for kind, own in rows.items()}
        for rows in (old_rows, new_rows)
    )
    changed = pl.concat([pl.Series("line", [], pl.Int64), *_changed_lines(old_rows, new_rows)]).implode()
    periods = [period for period in (before.period_ms, new.period_ms) if period]
    outcome = replace(
        new,
        rows=before.rows + new.rows - old.rows,
        rejected=before.rejected + new.rejected - old.rejected,
        period_ms=(min(p[0] for p in periods), max(p[1] for p in periods)) if periods else None,
        open_line=new.open_line and new.open_line + offset,
        last_line=new.last_line + offset,
    )
    gained, lost = (
        {kind: own.filter(line.is_in(changed)) for kind, own in rows.items()} for rows in (new_rows, old_rows)
    )
    context = old_rows.get("measurements", pl.DataFrame())
    return Change(outcome, gained, lost, context, head_lines + offset, text.count(b"\n") + offset)


def _changed_lines(old: dict[str, pl.DataFrame], new: dict[str, pl.DataFrame]) -> Iterator[pl.Series]:
    def by_line(rows: pl.DataFrame | None) -> pl.DataFrame:
        if rows is None:
            return pl.DataFrame(schema={"line": pl.Int64, "hash": pl.UInt64})
        return rows.select("line", hash=hash_of(rows.columns).hash()).group_by("line").sum()

    for kind in {*old, *new}:
        yield pl.concat([by_line(old.get(kind)), by_line(new.get(kind))]).unique(keep="none")["line"]
