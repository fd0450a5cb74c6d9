"""Brings the table up to date with one collector's deliveries and settings."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from hss_assets import progress
from hss_assets.changes.stage import fingerprint
from hss_assets.errors import OutageError
from hss_assets.measurements.ahead import ahead
from hss_assets.measurements.collectors import collector_recipe, open_reader
from hss_assets.measurements.reading.reader import Document, Outcome
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.commit import Change, commit, sweep_hashes
from hss_assets.measurements.store.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.index import read_index
from hss_assets.measurements.store.readings import Reading, Readings
from hss_assets.measurements.store.replacement import Replacements
from hss_assets.measurements.store.schema import rows_table
from hss_assets.measurements.store.summaries import refresh_index
from hss_assets.measurements.store.table import NO_MONTH, FileWriter, Place, RowFile, live_files
from hss_assets.settings import Settings

_BATCHES_AHEAD = 4
"""As many as are read in the time that one file takes to write."""


@dataclass(frozen=True)
class Ingested:
    deliveries: Sequence[Delivery]
    """The versions that stand, in order, of the paths that changed or were asked about."""
    readings: dict[int, Reading]
    read: Sequence[Delivery]
    """Those that were read in this run."""
    changed_months: Sequence[str]
    replaced_rows: int
    """Those in the table that went because a new version of their file covers their time."""


def ingest(settings: Settings, name: str, scratch: Path, paths: Iterable[str] = ()) -> Ingested:
    """The caller holds the collector's lock. The table's is held only to look it up and to commit."""
    kept, log = Deliveries(settings), Readings(rows_table(settings).path)
    table_id = _open_table(settings)
    recipe = fingerprint(collector_recipe(settings, name))
    reached = log.reached(name, recipe)
    changed, revision = kept.changed_since(name, reached)
    everything = kept.of(name, {*changed, *paths})
    before = log.of(delivery.id for delivery in everything)
    standing = [delivery for delivery in everything if not delivery.withdrawn]
    withdrawn = [delivery for delivery in everything if delivery.withdrawn and delivery.id in before]

    def recipe_of(delivery: Delivery) -> str:
        return f"{recipe[:16]}:{delivery.sha256[:16]}"

    # What a withdrawn version replaced is gone from the table, and comes back from the kept copies.
    reopened = {delivery.path for delivery in withdrawn}
    due = [d for d in standing if d.path in reopened or before.get(d.id, Reading()).recipe != recipe_of(d)]
    reranked = [d for d in standing if d.id in before and before[d.id].modified_ns != d.modified_ns]
    files, outcomes = _read(settings, name, due, kept, scratch)

    updated = {d.id: replace(before[d.id], modified_ns=d.modified_ns) for d in reranked}
    for delivery in due:
        outcome = outcomes[delivery.id]
        if outcome.error:
            reading = replace(
                before.get(delivery.id, Reading()), error=outcome.error, is_table=outcome.is_table
            )
        else:
            reading = Reading(**vars(outcome))
        updated[delivery.id] = replace(reading, recipe=recipe_of(delivery), modified_ns=delivery.modified_ns)
    after = {d.id: updated.get(d.id) or before[d.id] for d in standing}
    succeeded = {delivery.id for delivery in due if not outcomes[delivery.id].error}
    whole = settings.section(MeasurementsSettings).collector(name).on_replace == "all"
    change = Change(
        files,
        failed=[delivery.id for delivery in due if delivery.id not in succeeded],
        replaced_in_new=Replacements(standing, after, after.keys(), whole),
        removed=sorted(succeeded | {delivery.id for delivery in withdrawn}),
        replaced_in_table=Replacements(standing, after, succeeded, whole),
        reranked=[delivery.id for delivery in reranked],
    )

    with rows_table(settings).writer() as writer:
        if str(writer.delta.metadata().id) != table_id:
            raise OutageError("The table was made anew during this run. The run is repeated.")
        digests = read_index(settings).month_digests
        replaced_rows = 0
        if updated or withdrawn:
            # If the run dies between here and the end, these are read again, whatever the settings then.
            unsure = {d.id: replace(before[d.id], modified_ns=None) for d in reranked}
            log.save(
                name,
                recipe,
                reached,
                unsure | {d.id: replace(before.get(d.id, Reading()), recipe=None) for d in due},
            )
            replaced_rows = commit(writer, change, kept, scratch)
        if updated or revision != reached:
            log.save(name, recipe, revision, updated, forget=[delivery.id for delivery in withdrawn])
        live = live_files(writer.folder, writer.delta)
        now = refresh_index(settings, table_id, live).month_digests
        sweep_hashes(writer.folder, live)
        writer.vacuum()
    months = sorted(month for month in {*now, *digests} if now.get(month) != digests.get(month))
    return Ingested(standing, after, due, months, replaced_rows)


def _open_table(settings: Settings) -> str:
    """A table that has lost a file is made anew, and every collector then reads its kept deliveries."""
    table = rows_table(settings)
    log = Readings(table.path)
    while True:
        with table.writer() as writer:
            table_id, files = str(writer.delta.metadata().id), live_files(writer.folder, writer.delta)
            if log.table_id() is None and not files:
                log.claim(table_id)
            if log.table_id() == table_id and all(file.path.exists() for file in files):
                return table_id
            shutil.rmtree(table.path)


def _read(
    settings: Settings, name: str, due: Sequence[Delivery], kept: Deliveries, scratch: Path
) -> tuple[list[RowFile], dict[int, Outcome]]:
    if not due:
        return [], {}
    reader = open_reader(settings, name, scratch)
    ids, paths = pl.Series([d.id for d in due]), pl.Series([d.path for d in due])
    documents = (Document(d.id, d.path, partial(kept.read, d)) for d in progress.track(due, name))
    out = FileWriter(scratch)
    for kind, rows in ahead(reader.read(documents), _BATCHES_AHEAD):
        rows = rows.with_columns(
            collector=pl.lit(name), source_file=paths.gather(ids.search_sorted(rows["delivery"]))
        )
        if kind == "measurements":
            for month, part in _by_month(rows):
                out.add(Place(kind, "current", month), part)
        elif kind == "meters":
            out.add(Place(kind, "current", NO_MONTH), rows)
        else:
            out.add(Place(kind, "rejected", NO_MONTH), rows)
    return out.finish(), reader.outcomes


def _by_month(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    start = pl.col("start_at")
    first, last = rows.select(first=start.min(), last=start.max()).row(0)
    if (first.year, first.month) == (last.year, last.month):
        yield f"{first:%Y-%m}", rows
        return
    keyed = rows.with_columns(month=start.dt.replace_time_zone(None).dt.truncate("1mo"))
    for (month,), part in keyed.partition_by("month", as_dict=True, include_key=False).items():
        yield f"{month:%Y-%m}", part
