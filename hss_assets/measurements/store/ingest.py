"""Brings the table up to date with one collector's deliveries and settings."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hss_assets.errors import OutageError
from hss_assets.measurements.sources.collectors import Transforms
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery
from hss_assets.measurements.store.commit import commit, sweep_hashes
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.index import read_index
from hss_assets.measurements.store.new_rows import read_deliveries
from hss_assets.measurements.store.readings import Reading, Readings
from hss_assets.measurements.store.schema import rows_table
from hss_assets.measurements.store.summaries import refresh_index
from hss_assets.measurements.store.table import live_files
from hss_assets.measurements.store.versions import Versions
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Writer


@dataclass(frozen=True)
class Ingested:
    deliveries: Sequence[Delivery]
    """The versions that stand, in order, of the paths that changed or were asked about."""
    readings: dict[int, Reading]
    read: Sequence[Delivery]
    """Those that were read in this run."""
    changed_months: Sequence[str]
    ties: Sequence[tuple[str, str]]
    """The paths of files that came together and disagree: the one that lost, and the one that won."""


def ingest(settings: Settings, name: str, scratch: Path, paths: Iterable[str] = ()) -> Ingested:
    """The caller holds the collector's lock. The table's is held only to look it up and to commit."""
    kept, log = Deliveries(settings), Readings(rows_table(settings).path)
    digests = read_index(settings).month_digests
    table_id = _open_table(settings, scratch)
    transforms = Transforms(settings, name)
    recipe = fingerprint(transforms.recipe())
    reached = log.reached(name, recipe)
    changed, revision = kept.changed_since(name, reached)
    everything = kept.of(name, {*changed, *paths})
    before = log.of(delivery.id for delivery in everything)
    standing = [delivery for delivery in everything if not delivery.withdrawn]
    withdrawn = [delivery.id for delivery in everything if delivery.withdrawn and delivery.id in before]

    def recipe_of(delivery: Delivery) -> str:
        return fingerprint(recipe, delivery.sha256, delivery.path, bool(delivery.accepted))[:32]

    def is_outdated(delivery: Delivery) -> bool:
        return before[delivery.id].recipe != recipe_of(delivery) and not transforms.are_lost

    # What a version replaced is gone from the table. If it goes or is read again, so are the others.
    reopened = {d.path for d in everything if d.id in before and (d.withdrawn or is_outdated(d))}
    # So are they when an earlier version comes back from a withdrawal.
    latest_read = {d.path: d.id for d in standing if d.id in before}
    reopened |= {d.path for d in standing if d.id not in before and d.id < latest_read.get(d.path, 0)}
    due = [d for d in standing if d.path in reopened or d.id not in before]
    edits = Edits()
    new = read_deliveries(transforms, due, kept, edits, scratch)

    after = {delivery.id: before.get(delivery.id, Reading()) for delivery in standing}
    for delivery in due:
        reading = (
            Reading(**vars(new.outcomes[delivery.id])) if delivery.id in new.outcomes else after[delivery.id]
        )
        if refusal := new.refusals.get(delivery.id):
            reading = replace(reading, error=refusal.error, is_table=refusal.is_table)
        after[delivery.id] = replace(reading, recipe=recipe_of(delivery))

    with rows_table(settings).writer() as writer:
        if str(writer.delta.metadata().id) != table_id or kept.strangers({name: revision}):
            raise OutageError("The table or the deliveries were replaced during this run. It is repeated.")
        ties: set[tuple[int, int]] = set()
        if due or withdrawn:
            # If the run dies between here and the end, these are read again, whatever the settings then.
            unsure = {d.id: replace(before.get(d.id, Reading()), recipe=None) for d in due}
            log.save(name, recipe, reached, revision, unsure)
            old, removed = live_files(writer.folder, writer.delta), sorted([*new.outcomes, *withdrawn])
            for file in old:
                edits.mark_deliveries(file, removed, Fate.DROPPED)
            replace_all = transforms.current.collector.on_replace == "all"
            Versions([*old, *new.files], edits, after, kept).apply(
                standing, new.outcomes, replace_all=replace_all
            )
            ties = commit(writer, old, new.files, edits, kept, scratch)
        if due or revision != reached:
            log.save(name, recipe, revision, revision, {d.id: after[d.id] for d in due}, forget=withdrawn)
        if not revision:
            log.unlist(name)
        live = live_files(writer.folder, writer.delta)
        now = refresh_index(settings, table_id, live).month_digests
        sweep_hashes(writer.folder, live)
        writer.vacuum()
    months = sorted(month for month in {*now, *digests} if now.get(month) != digests.get(month))
    read = {delivery.id: delivery.path for delivery in due}
    tied = sorted({(read[lost], read[won]) for lost, won in ties if lost in read and won in read})
    return Ingested(standing, after, due, months, tied)


def _open_table(settings: Settings, scratch: Path) -> str:
    """A table that has lost a file is made anew, and every collector then reads its kept deliveries."""
    table = rows_table(settings)
    log = Readings(table.path)
    while True:
        with table.writer() as writer:
            table_id, files = str(writer.delta.metadata().id), live_files(writer.folder, writer.delta)
            if log.table_id() is None and not files:
                log.claim(table_id)
            if log.table_id() == table_id and all(file.path.exists() for file in files):
                _drop_strangers(writer, log, Deliveries(settings), scratch)
                return table_id
            shutil.rmtree(table.path)


def _drop_strangers(writer: Writer, log: Readings, kept: Deliveries, scratch: Path) -> None:
    """Rows that follow from other kept deliveries than these go, before their ids are given out again."""
    if strangers := kept.strangers(log.revisions()):
        files, edits, theirs = live_files(writer.folder, writer.delta), Edits(), log.deliveries_of(strangers)
        for file in files:
            edits.mark_deliveries(file, theirs, Fate.DROPPED)
        commit(writer, files, (), edits, kept, scratch)
        log.reset(strangers)
