"""New versions of a file that only add lines to the last. What they cost follows from those lines alone.

The rows keep the delivery of the version that was last read whole, and have their own as `since`. So the
rules for lines of one file hold across all of them, and each ranks by when it came. Whenever the result might
differ from a reading of the whole new version, nothing is done here, and that reading follows.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.reading.appended import Change, Excerpt, read_change
from hss_assets.measurements.reading.delimited import BLOCK_CHARS
from hss_assets.measurements.reading.outcome import INFERRED, MARKERS, REPEATED_HOUR
from hss_assets.measurements.reading.periods import STEPS_AROUND
from hss_assets.measurements.reading.reader import Document
from hss_assets.measurements.sources.collectors import Transforms
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.conflicts import own_rivals, shared_hashes
from hss_assets.measurements.store.deduplicate import decide, unsettled_lines
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.new_rows import add_rows, count_lines, with_since
from hss_assets.measurements.store.readings import Reading
from hss_assets.measurements.store.table import FileWriter, RowFile

WINDOW_BYTES = 64 << 10
_WIDENING = 16
_MOST_BYTES = 64 << 20
"""Of a window, and of what was added. Beyond that, the whole is read in bounded memory."""
_SERIES = ("provider_id", "meter_id", "event_id")


@dataclass(frozen=True)
class Append:
    last: Delivery
    versions: Sequence[Delivery]
    """The new ones."""
    reading: Reading
    """Of the latest."""
    files: list[RowFile]
    change: Change

    @property
    def rows_read(self) -> int:
        added = self.change.added.get("measurements")
        return 0 if added is None else added.height

    def remove_old_rows(self, files: Sequence[RowFile], edits: Edits) -> None:
        assert self.reading.stored_as
        _remove(self.change, self.reading.stored_as, files, edits)


class Appends:
    """`files` are the table's. Another collector may rewrite them meanwhile, but loses no row of this one."""

    def __init__(
        self, transforms: Transforms, kept: Deliveries, files: Sequence[RowFile], scratch: Path
    ) -> None:
        self._transforms, self._kept, self._scratch = transforms, kept, scratch
        self._files = [file for file in files if file.period_ms]

    def read(self, last: Delivery, before: Reading, versions: Sequence[Delivery]) -> Append | None:
        """`last` is the version before these, and was read with today's settings."""
        if before.kind != "measurements" or before.error or before.held or not before.last_line:
            return None
        try:
            is_chain = all(self._kept.extends(*pair) for pair in pairwise([last, *versions]))
            if not is_chain or versions[-1].size - last.size > _MOST_BYTES:
                return None
            return self._read(last, before, versions)
        except (InputError, FileNotFoundError):
            return None

    def _read(self, last: Delivery, before: Reading, versions: Sequence[Delivery]) -> Append | None:
        stored_as, contents, latest = before.stored_as or last.id, self._kept.contents, versions[-1]
        head = contents.head(last.sha256)
        document = Document(stored_as, last.path, lambda: self._kept.read(last), latest.received_ns // 10**6)
        for size in _window_sizes(last.size, before):
            with contents.read(latest.sha256, last.size - size) as stream:
                end, added = stream.read(size), stream.read()
            excerpt = Excerpt.of(last.path, head, end, last.size)
            if not excerpt or excerpt.may_have_total(added):
                continue
            change = read_change(
                lambda: self._transforms.current.reader(self._transforms.name, self._scratch),
                document,
                excerpt,
                added,
                before,
            )
            if change is None:
                return None
            if size == last.size or self._had_context(change, before, stored_as, size):
                break
        else:
            return None
        if before.older_ms and _meets(change, before, before.older_ms):
            return None
        sizes = [version.size - last.size for version in versions]
        ends = [change.line_ends + count for count in count_lines(io.BytesIO(added), sizes)]
        out = FileWriter(self._scratch)
        for kind, rows in change.added.items():
            rows = with_since(rows, [version.id for version in versions], ends)
            add_rows(out, kind, rows, self._transforms.name, pl.lit(last.path))
        files = out.finish()
        if self._is_unsettled(files, change, stored_as):
            return None
        reading = replace(before, **vars(change.outcome), stored_as=stored_as)
        return Append(last, versions, reading, files, change)

    def _had_context(self, change: Change, before: Reading, stored_as: int, size: int) -> bool:
        """Whether the window held all the lines that bear on those which changed."""
        tally = change.outcome.tally
        if tally.get(MARKERS) and size < BLOCK_CHARS:
            return False
        is_inferred, is_autumn = (
            tally.get(key, 0) > before.tally.get(key, 0) for key in (INFERRED, REPEATED_HOUR)
        )
        if not (is_inferred or is_autumn):
            return True
        if is_inferred and change.outcome.rejected > before.rejected and size < BLOCK_CHARS:
            return False
        added = change.added.get("measurements")
        if added is None or added.is_empty():
            return True
        since = _context_starts(added, change.context, is_inferred)
        earliest = since.select(pl.min("since")).item()
        # A series' only row was rejected for want of a neighbour.
        if earliest == 0 and before.rejected:
            return False
        start = pl.col("start_at").dt.epoch("ms")
        unread = (
            file.scan()
            .filter(pl.col("delivery") == stored_as, pl.col("line") <= change.lines_above)
            .join(since.lazy(), on=_SERIES)
            .filter(start >= pl.col("since"))
            for file in self._files
            if file.may_hold(stored_as) and file.period_ms and file.period_ms[1] >= earliest
        )
        return not any(rows.select(pl.len()).collect().item() for rows in unread)

    def _is_unsettled(self, files: Sequence[RowFile], change: Change, stored_as: int) -> bool:
        """Whether a new line has the id of another of its file, in a way that may refuse or hold the file."""
        new = [file for file in files if file.period_ms]
        old = [file for file in self._files if file.may_hold(stored_as)]
        edits = Edits()
        _remove(change, stored_as, old, edits)
        rivals = own_rivals([*new, *old], shared_hashes(new, old, ()), edits, stored_as, self._scratch)
        may_refuse = not self._transforms.current.collector.duplicates
        return any(
            change.outcome.open_line in own["line"] or (may_refuse and unsettled_lines(decide(own)))
            for own in rivals
        )


def _remove(change: Change, stored_as: int, files: Sequence[RowFile], edits: Edits) -> None:
    """The rows of lines that now read otherwise, as one does that was cut."""
    for kind, rows in change.removed.items():
        is_gone = (pl.col("delivery") == stored_as) & pl.col("line").is_in(rows["line"].implode())
        for file in (file for file in files if file.place.kind == kind and _may_have(file, stored_as, rows)):
            gone = file.read("delivery", "line").select(is_gone).to_series().to_numpy()
            edits.mark(file, np.flatnonzero(gone), Fate.REPLACED)


def _window_sizes(size: int, before: Reading) -> Iterator[int]:
    window = BLOCK_CHARS if before.tally.get(MARKERS) else WINDOW_BYTES
    while window < min(size, _MOST_BYTES):
        yield window
        window = BLOCK_CHARS if window < BLOCK_CHARS <= window * _WIDENING else window * _WIDENING
    if size <= _MOST_BYTES:
        yield size


def _context_starts(added: pl.DataFrame, context: pl.DataFrame, is_inferred: bool) -> pl.DataFrame:
    """For each series, the time `since` which its rows bear on the added ones: 0 if all of them may."""
    start = pl.col("start_at").dt.epoch("ms")
    firsts = added.group_by(_SERIES).agg(first=start.min()).with_columns(since=pl.col("first") - 3 * HOUR_MS)
    if not is_inferred:
        return firsts
    earlier = (
        (context if context.width else added.clear()).join(firsts, on=_SERIES).filter(start < pl.col("first"))
    )
    nth = earlier.group_by(_SERIES).agg(
        nth=start.unique().sort(descending=True).get(STEPS_AROUND, null_on_oob=True)
    )
    return firsts.join(nth, on=_SERIES, how="left").with_columns(
        since=pl.min_horizontal("since", pl.col("nth").fill_null(0))
    )


def _meets(change: Change, before: Reading, older: tuple[int, int]) -> bool:
    """Whether an older version of the file may still have rows for the time that it has gained."""
    rows = change.added.get("measurements")
    if rows is None or rows.is_empty():
        return False
    start, end = rows.select(pl.min("start_at").dt.epoch("ms"), pl.max("end_at").dt.epoch("ms")).row(0)
    if not before.period_ms:
        return True
    return min(start, before.period_ms[1]) < older[1] and max(end + 1, before.period_ms[0]) > older[0]


def _may_have(file: RowFile, delivery: int, rows: pl.DataFrame) -> bool:
    if rows.is_empty() or not file.may_hold(delivery):
        return False
    if not file.period_ms:
        return True
    return rows.select(pl.col("start_at").dt.epoch("ms").is_between(*file.period_ms).any()).item()
