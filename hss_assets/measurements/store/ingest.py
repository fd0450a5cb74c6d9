"""Brings the table up to date with one collector's deliveries and settings."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hss_assets.errors import OutageError
from hss_assets.measurements.sources.collectors import Transforms
from hss_assets.measurements.sources.deliveries import Deliveries, Delivery, Originals
from hss_assets.measurements.store.appends import Append, Appends
from hss_assets.measurements.store.commit import commit, sweep_hashes
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.index import read_index
from hss_assets.measurements.store.readings import Reading, Readings
from hss_assets.measurements.store.schema import rows_table
from hss_assets.measurements.store.summaries import refresh_index
from hss_assets.measurements.store.table import RowFile, live_files
from hss_assets.measurements.store.whole_versions import WholeVersions, recipe_of
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Writer


@dataclass(frozen=True)
class Ingested:
    deliveries: Sequence[Delivery]
    """In order, with the latest version that stands of each path that changed or was asked about."""
    readings: dict[int, Reading]
    read: dict[Delivery, int]
    """Those that were read in this run, with the good rows that this gave."""
    changed_months: Sequence[str]
    ties: Sequence[tuple[str, str]]
    """The paths of files that came together and disagree: the one that lost, and the one that won."""


def ingest(settings: Settings, name: str, scratch: Path, present: Originals | None = None) -> Ingested:
    """The caller holds the collector's lock. The table's is held only to look it up and to commit."""
    kept, log = Deliveries(settings, present), Readings(rows_table(settings).path)
    digests = read_index(settings).month_digests
    table_id, files = _open_table(settings, scratch)
    transforms = Transforms(settings, name)
    recipe = fingerprint(transforms.recipe())
    reached = log.reached(name, recipe)
    changed, revision = kept.changed_since(name, reached)
    lasts = kept.latest(
        name, {*(present or ()), *(delivery.path for delivery in changed)}, standing_at=reached
    )
    known = log.of(delivery.id for delivery in (*lasts, *changed))
    appends = _read_appends(Appends(transforms, kept, files, scratch), lasts, changed, known)
    whole = {delivery.path for delivery in changed} - {append.last.path for append in appends}
    whole |= {last.path for last in lasts if last.id not in known}
    reading = WholeVersions(transforms, recipe, kept.of(name, whole), kept, log, scratch)

    entered = dict(reading.entered)
    for append in appends:
        *passed, latest = append.last, *append.versions
        entered |= {delivery.id: Reading(recipe=recipe_of(recipe, delivery)) for delivery in passed}
        entered[latest.id] = replace(append.reading, recipe=recipe_of(recipe, latest))
    with rows_table(settings).writer() as writer:
        if str(writer.delta.metadata().id) != table_id or kept.strangers({name: revision}):
            raise OutageError("The table or the deliveries were replaced during this run. It is repeated.")
        ties: set[tuple[int, int]] = set()
        if entered or reading.withdrawn:
            # If the run dies between here and the end, these are read again, whatever the settings then.
            known |= reading.before
            unsure = {key: replace(known.get(key, Reading()), recipe=None) for key in entered}
            log.save(name, recipe, reached, revision, unsure)
            old, edits = live_files(writer.folder, writer.delta), reading.edits
            reading.apply(old)
            for append in appends:
                append.remove_old_rows(old, edits)
            new = [*reading.files, *(file for append in appends for file in append.files)]
            ties = commit(writer, old, new, edits, kept, scratch)
        if entered or revision != reached:
            log.save(name, recipe, revision, revision, entered, forget=reading.withdrawn)
        if not revision:
            log.unlist(name)
        live = live_files(writer.folder, writer.delta)
        columns = [column.name for column in writer.delta.schema().fields]
        now = refresh_index(settings, table_id, live, columns).month_digests
        sweep_hashes(writer.folder, live)
        writer.vacuum()
    months = sorted(month for month in {*now, *digests} if now.get(month) != digests.get(month))
    read = reading.read | {append.versions[-1]: append.rows_read for append in appends}
    path_of = {entered[delivery.id].stored_as or delivery.id: delivery.path for delivery in read}
    tied = sorted({(path_of[lost], path_of[won]) for lost, won in ties if lost in path_of and won in path_of})
    standing = sorted({*(d for d in lasts if d.path not in whole), *reading.standing, *read})
    return Ingested(standing, known | reading.before | entered, read, months, tied)


def _read_appends(
    reader: Appends, lasts: Sequence[Delivery], changed: Sequence[Delivery], known: Mapping[int, Reading]
) -> list[Append]:
    by_path = defaultdict(list)
    for delivery in changed:
        by_path[delivery.path].append(delivery)
    appends = []
    for last in lasts:
        versions, before = by_path.get(last.path), known.get(last.id)
        if versions and before and before.recipe:
            are_new = all(d.id > last.id and d.id not in known and not d.withdrawn for d in versions)
            if are_new and (append := reader.read(last, before, versions)):
                appends.append(append)
    return appends


def _open_table(settings: Settings, scratch: Path) -> tuple[str, list[RowFile]]:
    """A table that has lost a file is made anew, and every collector then reads its kept deliveries."""
    table = rows_table(settings)
    log = Readings(table.path)
    while True:
        with table.writer() as writer:
            table_id, files = str(writer.delta.metadata().id), live_files(writer.folder, writer.delta)
            if log.table_id() is None and not files:
                log.claim(table_id)
            if log.table_id() == table_id and all(file.path.exists() for file in files):
                return table_id, _without_strangers(writer, files, log, Deliveries(settings), scratch)
            shutil.rmtree(table.path)


def _without_strangers(
    writer: Writer, files: list[RowFile], log: Readings, kept: Deliveries, scratch: Path
) -> list[RowFile]:
    """Rows that follow from other kept deliveries than these go, before their ids are given out again."""
    if strangers := kept.strangers(log.revisions()):
        edits, theirs = Edits(), log.deliveries_of(strangers)
        for file in files:
            edits.mark_deliveries(file, theirs, Fate.DROPPED)
        commit(writer, files, (), edits, kept, scratch)
        log.reset(strangers)
        return live_files(writer.folder, writer.delta)
    return files
