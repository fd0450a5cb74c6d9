"""Reads kept deliveries into files of rows, which are not yet in the table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from hss_assets import progress
from hss_assets.errors import InputError
from hss_assets.measurements.prefetch import prefetch
from hss_assets.measurements.reading.documents import has_plain_lines
from hss_assets.measurements.reading.outcome import Outcome
from hss_assets.measurements.reading.reader import Document
from hss_assets.measurements.sources.collectors import Transform, Transforms
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.conflicts import find_unsettled
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.table import NO_MONTH, FileWriter, Place, RowFile

_READ_AT_A_START = 2
_BATCHES_AHEAD = 4
"""As many as are read in the time that one file takes to write."""


@dataclass
class NewRows:
    files: list[RowFile] = field(default_factory=list)
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    """Of the deliveries that could be read, if only with earlier settings."""
    refusals: dict[int, Outcome] = field(default_factory=dict)
    """Of those that today's settings cannot read."""
    subsumed: set[int] = field(default_factory=set)
    """Those that were not read, since a later version that has all their lines was."""


def read_deliveries(
    transforms: Transforms,
    due: Sequence[Delivery],
    first: Collection[int],
    kept: Deliveries,
    edits: Edits,
    scratch: Path,
) -> NewRows:
    """Of versions that each go on from the one before, the last is read, and stands for the others.

    If it cannot be read, the last that can is found by halves. `first` are the first versions of their files.
    """
    new, runs = NewRows(), _runs(due, kept)
    # The rest of a run is read beside an earlier version of its file, which its beginning may have replaced.
    chosen = {d for run in runs for d in (*run[: 0 if run[0].id in first else _READ_AT_A_START], run[-1])}
    while chosen:
        spans = {run[n].id: run[: n + 1] for run in runs for n in range(1, len(run)) if run[n] in chosen}
        _read_with_any_settings(transforms, sorted(chosen), spans, new, kept, edits, scratch)
        chosen = set()
        for run in runs:
            good = max((n for n, d in enumerate(run) if d.id in new.outcomes), default=-1)
            bad = next((n for n in range(good + 1, len(run)) if run[n].id in new.refusals), len(run))
            if bad - good > 1:
                chosen.add(run[(good + bad) // 2])
            else:
                new.subsumed.update(d.id for d in run[: good + 1] if d.id not in new.outcomes)
                new.refusals |= {d.id: new.refusals.get(d.id, new.refusals[run[bad].id]) for d in run[bad:]}
    return new


def _runs(due: Sequence[Delivery], kept: Deliveries) -> list[list[Delivery]]:
    runs: list[list[Delivery]] = []
    latest: dict[str, list[Delivery]] = {}
    for delivery in due:
        run = latest.get(delivery.path)
        # A copy that is gone is reported when it is read.
        with suppress(InputError):
            if run and kept.extends(run[-1], delivery):
                run.append(delivery)
                continue
        runs.append([delivery])
        latest[delivery.path] = runs[-1]
    return [part for run in runs for part in ([run] if _has_lines(run, kept) else ([d] for d in run))]


def _has_lines(run: Sequence[Delivery], kept: Deliveries) -> bool:
    """Without them, the last version does not tell which of its rows came when."""
    with suppress(InputError):
        return len(run) == 1 or has_plain_lines(run[-1].path, kept.contents.head(run[-1].sha256))
    return True


def _read_with_any_settings(
    transforms: Transforms,
    due: Sequence[Delivery],
    spans: Mapping[int, Sequence[Delivery]],
    new: NewRows,
    kept: Deliveries,
    edits: Edits,
    scratch: Path,
) -> None:
    """What today's settings cannot read is tried with those that it was once read with, latest first."""
    for transform in (transforms.current, *transforms.earlier):
        mine = [d for d in due if d.id not in new.outcomes and d.id <= (transform.until or d.id)]
        if not mine:
            continue
        files, outcomes = _read(transforms.name, transform, mine, spans, kept, scratch)
        failed = sorted(delivery for delivery, outcome in outcomes.items() if outcome.error)
        for file in files:
            edits.mark_deliveries(file, failed, Fate.DROPPED)
        new.files += files
        new.outcomes |= {delivery: outcome for delivery, outcome in outcomes.items() if not outcome.error}
        new.refusals = {delivery: outcomes[delivery] for delivery in failed} | new.refusals


def _read(
    name: str,
    transform: Transform,
    due: Sequence[Delivery],
    spans: Mapping[int, Sequence[Delivery]],
    kept: Deliveries,
    scratch: Path,
) -> tuple[list[RowFile], dict[int, Outcome]]:
    """`spans` has for a delivery the versions that it goes on from, and itself."""
    reader = transform.reader(name, scratch)
    ids, paths = pl.Series([d.id for d in due]), pl.Series([d.path for d in due])
    documents = (
        Document(d.id, d.path, partial(kept.read, d), d.received_ns // 10**6)
        for d in progress.track(due, name)
    )

    @cache
    def line_ends(delivery: int) -> list[int]:
        with kept.read(spans[delivery][-1]) as stream:
            return count_lines(stream, [version.size for version in spans[delivery]])

    out = FileWriter(scratch)
    for kind, batch in prefetch(reader.read(documents), _BATCHES_AHEAD):
        for rows in batch.partition_by("delivery") if spans else [batch]:
            if (delivery := rows["delivery"][0]) in spans:
                rows = with_since(rows, [version.id for version in spans[delivery]], line_ends(delivery))
            source = pl.lit(
                due[0].path if len(due) == 1 else paths.gather(ids.search_sorted(rows["delivery"]))
            )
            add_rows(out, kind, rows, name, source)
    files, outcomes = out.finish(), reader.outcomes
    if not transform.collector.duplicates:
        for delivery, why in find_unsettled([file for file in files if file.period_ms], scratch).items():
            outcomes[delivery] = Outcome(error=outcomes[delivery].error or why)
    return files, outcomes


def add_rows(out: FileWriter, kind: str, rows: pl.DataFrame, collector: str, source_file: pl.Expr) -> None:
    rows = rows.with_columns(collector=pl.lit(collector), source_file=source_file)
    if kind != "measurements":
        out.add(Place(kind, "current" if kind == "meters" else "rejected", NO_MONTH), rows)
    elif rows.height:
        for month, part in _by_month(rows):
            out.add(Place(kind, "current", month), part)


def with_since(rows: pl.DataFrame, versions: Sequence[int], line_ends: Sequence[int]) -> pl.DataFrame:
    """Each row ranks with the first of these versions of a growing file that had all of its line."""
    places = np.searchsorted(line_ends[:-1], rows["line"].to_numpy())
    return rows.with_columns(since=np.array(versions)[places])


def count_lines(stream: BinaryIO, sizes: Sequence[int]) -> list[int]:
    """The whole lines in so many first bytes. A logger may write a line's end with the next line."""
    counts, count, position, following = [], 0, 0, stream.read(1)
    for size in sizes:
        while following and position < size:
            wanted = min(size - position, 1 << 20)
            chunk = following + stream.read(wanted)
            count, position, following = (
                count + chunk.count(b"\n", 0, wanted),
                position + wanted,
                chunk[wanted:],
            )
        counts.append(count + (following in (b"\r", b"\n")))
    return counts


def _by_month(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    start = pl.col("start_at")
    first, last = rows.select(first=start.min(), last=start.max()).row(0)
    if (first.year, first.month) == (last.year, last.month):
        yield f"{first:%Y-%m}", rows
        return
    keyed = rows.with_columns(month=start.dt.replace_time_zone(None).dt.truncate("1mo"))
    for (month,), part in keyed.partition_by("month", as_dict=True, include_key=False).items():
        yield f"{month:%Y-%m}", part
