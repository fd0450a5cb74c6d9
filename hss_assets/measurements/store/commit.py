"""One change to the table of rows: new files in, and only the files that hold an affected row rewritten."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from hss_assets.files.atomic import flush_to_disk
from hss_assets.lake.table import Writer
from hss_assets.measurements.model import MEASURE
from hss_assets.measurements.store.contest import REASONS, Fate, Fates, find_contested, settle_contests
from hss_assets.measurements.store.deliveries import Deliveries
from hss_assets.measurements.store.replacement import Replacements, holds_any, rows_of
from hss_assets.measurements.store.table import (
    STATISTICS,
    FileWriter,
    Place,
    RowFile,
    hashes_folder,
    live_files,
)

SMALL_FILE_ROWS = 100_000
MOST_SMALL_FILES = 12

_STATES = {
    Fate.CURRENT: "current",
    Fate.SUPERSEDED: "superseded",
    Fate.OVERWRITTEN: "rejected",
    Fate.COLLIDES: "rejected",
}


@dataclass(frozen=True)
class Change:
    """The lists of deliveries are sorted."""

    new_files: Sequence[RowFile]
    failed: Sequence[int]
    """Their rows among the new files are void."""
    replaced_in_new: Replacements
    removed: Sequence[int]
    """Their rows in the table go: they were withdrawn, or read again."""
    replaced_in_table: Replacements
    reranked: Sequence[int]


def commit(writer: Writer, change: Change, deliveries: Deliveries, scratch: Path) -> int:
    """Returns how many measurements in the table gave way to the period of a later version of their file."""
    old = live_files(writer.folder, writer.delta)
    fates: Fates = {}
    for file in change.new_files:
        _mark(fates, file, change.replaced_in_new.replaced_in(file), Fate.REPLACED)
        _mark(fates, file, rows_of(file, change.failed), Fate.DROPPED)
    replaced_rows = 0
    for file in old:
        replaced = change.replaced_in_table.replaced_in(file)
        if replaced is not None and file.period_ms:
            replaced_rows += int(replaced.sum())
        _mark(fates, file, replaced, Fate.DROPPED)
        _mark(fates, file, rows_of(file, change.removed), Fate.DROPPED)

    stirred = [file for file in change.new_files if file.place.kind != "rejected"]
    others: list[RowFile] = []
    gone: list[RowFile] = []
    for file in (file for file in old if file.place.kind != "rejected"):
        if file.path in fates:
            (gone if fates[file.path].all() else stirred).append(file)
        else:
            (stirred if holds_any(file, change.reranked) else others).append(file)
    settle_contests([*stirred, *others], find_contested(stirred, others, gone), fates, deliveries, scratch)

    files = [*old, *change.new_files]
    altered = {file for file in files if _is_altered(file, fates.get(file.path))}
    altered |= _crowded(files, {file.place for file in (*altered, *change.new_files)})
    rewritten = _rewrite([file for file in files if file in altered], fates, scratch)
    added = [*(file for file in change.new_files if file not in altered), *rewritten]
    removed = [file for file in old if file in altered]
    if added or removed:
        _swap(writer, added, removed)
    return replaced_rows


def _mark(fates: Fates, file: RowFile, mask: np.ndarray | None, fate: Fate) -> None:
    if mask is not None:
        fates.setdefault(file.path, np.zeros(file.rows, np.uint8))[mask] = fate


def _is_altered(file: RowFile, fates: np.ndarray | None) -> bool:
    if fates is None:
        return False
    # A rejected row may be rejected anew for another reason.
    unchanged = {"current": Fate.CURRENT, "superseded": Fate.SUPERSEDED}.get(file.place.state, Fate.AS_IS)
    return bool(((fates != Fate.AS_IS) & (fates != unchanged)).any())


def _crowded(files: Sequence[RowFile], changing: set[Place]) -> set[RowFile]:
    """Small files to merge. Only where rows change anyway, so that no month's usage is rebuilt for it."""
    small = defaultdict(list)
    for file in files:
        if file.rows < SMALL_FILE_ROWS and file.place in changing:
            small[file.place].append(file)
    return {file for group in small.values() if len(group) > MOST_SMALL_FILES for file in group}


def _rewrite(files: Sequence[RowFile], fates: Fates, scratch: Path) -> list[RowFile]:
    out = FileWriter(scratch)
    for file in sorted(files, key=lambda file: file.place.month):
        mine = fates.get(file.path, np.zeros(file.rows, np.uint8))
        if (mine >= Fate.DROPPED).all():
            continue
        rows = file.read()
        settled = Fate.CURRENT if file.place.state == "current" else Fate.AS_IS
        mine = np.where(mine == settled, Fate.AS_IS, mine)
        out.add(file.place, rows.filter(mine == Fate.AS_IS))
        for fate, state in _STATES.items():
            if (chosen := mine == fate).any():
                moved = rows.filter(chosen).with_columns(reason=pl.lit(REASONS.get(fate), pl.String))
                out.add(file.place._replace(state=state), moved)
    return out.finish()


def _swap(writer: Writer, added: Sequence[RowFile], removed: Sequence[RowFile]) -> None:
    hashes = hashes_folder(writer.folder)
    hashes.mkdir(parents=True, exist_ok=True)
    paths = [writer.folder / file.place.folder / file.path.name for file in added]
    columns: dict[str, None] = {}
    for file, path in zip(added, paths, strict=True):
        columns |= dict.fromkeys(file.scan().collect_schema())
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file.path, path)
        if file.place.kind != "rejected":
            flush_to_disk(file.hashes_file)
            shutil.move(file.hashes_file, hashes / file.hashes_file.name)
    schema = pa.schema(
        [(name, pa.float64() if name.startswith(MEASURE) else pa.string()) for name in columns]
    )
    writer.swap_files(paths, [file.path for file in removed], schema=schema, statistics=STATISTICS)


def sweep_hashes(table_folder: Path, files: Sequence[RowFile]) -> None:
    wanted = {str(file.hashes_file) for file in files}
    for folder, _, names in os.walk(hashes_folder(table_folder).parent):
        for path in {os.path.join(folder, name) for name in names} - wanted:
            os.unlink(path)
