"""Reads kept deliveries into files of rows, which are not yet in the table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from hss_assets import progress
from hss_assets.measurements.prefetch import prefetch
from hss_assets.measurements.reading.outcome import Outcome
from hss_assets.measurements.reading.reader import Document
from hss_assets.measurements.sources.collectors import Transform, Transforms
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.conflicts import find_unsettled
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.table import NO_MONTH, FileWriter, Place, RowFile

_BATCHES_AHEAD = 4
"""As many as are read in the time that one file takes to write."""


@dataclass
class NewRows:
    files: list[RowFile] = field(default_factory=list)
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    """Of the deliveries that could be read, if only with earlier settings."""
    refusals: dict[int, Outcome] = field(default_factory=dict)
    """Of those that today's settings cannot read."""


def read_deliveries(
    transforms: Transforms, due: Sequence[Delivery], kept: Deliveries, edits: Edits, scratch: Path
) -> NewRows:
    """What today's settings cannot read is tried with those that it was once read with, latest first."""
    new = NewRows()
    for transform in (transforms.current, *transforms.earlier):
        mine = [d for d in due if d.id not in new.outcomes and d.id <= (transform.until or d.id)]
        if not mine:
            continue
        files, outcomes = _read(transforms.name, transform, mine, kept, scratch)
        failed = sorted(delivery for delivery, outcome in outcomes.items() if outcome.error)
        for file in files:
            edits.mark_deliveries(file, failed, Fate.DROPPED)
        new.files += files
        new.outcomes |= {delivery: outcome for delivery, outcome in outcomes.items() if not outcome.error}
        new.refusals = {delivery: outcomes[delivery] for delivery in failed} | new.refusals
    return new


def _read(
    name: str, transform: Transform, due: Sequence[Delivery], kept: Deliveries, scratch: Path
) -> tuple[list[RowFile], dict[int, Outcome]]:
    reader = transform.reader(name, scratch)
    ids, paths = pl.Series([d.id for d in due]), pl.Series([d.path for d in due])
    documents = (
        Document(d.id, d.path, partial(kept.read, d), d.received_ns // 10**6)
        for d in progress.track(due, name)
    )
    out = FileWriter(scratch)
    for kind, rows in prefetch(reader.read(documents), _BATCHES_AHEAD):
        source = pl.lit(due[0].path) if len(due) == 1 else paths.gather(ids.search_sorted(rows["delivery"]))
        rows = rows.with_columns(collector=pl.lit(name), source_file=source)
        if kind == "measurements":
            for month, part in _by_month(rows):
                out.add(Place(kind, "current", month), part)
        elif kind == "meters":
            out.add(Place(kind, "current", NO_MONTH), rows)
        else:
            out.add(Place(kind, "rejected", NO_MONTH), rows)
    files, outcomes = out.finish(), reader.outcomes
    if not transform.collector.duplicates:
        for delivery, why in find_unsettled([file for file in files if file.period_ms], scratch).items():
            outcomes[delivery] = Outcome(error=outcomes[delivery].error or why)
    return files, outcomes


def _by_month(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    start = pl.col("start_at")
    first, last = rows.select(first=start.min(), last=start.max()).row(0)
    if (first.year, first.month) == (last.year, last.month):
        yield f"{first:%Y-%m}", rows
        return
    keyed = rows.with_columns(month=start.dt.replace_time_zone(None).dt.truncate("1mo"))
    for (month,), part in keyed.partition_by("month", as_dict=True, include_key=False).items():
        yield f"{month:%Y-%m}", part
