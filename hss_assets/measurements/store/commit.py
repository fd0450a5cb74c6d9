"""One change to the table of rows: new files in, and only the files that hold an affected row rewritten."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.measurements.store.conflicts import settle_conflicts, shared_hashes
from hss_assets.measurements.store.edits import OVERWRITTEN, STATES, Edits, Fate
from hss_assets.measurements.store.table import STATISTICS, FileWriter, Place, RowFile, hashes_folder
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.tables.delta import Writer

SMALL_FILE_ROWS = 100_000
MOST_SMALL_FILES = 12

_TYPES: dict[Any, Any] = {pl.Float64: pa.float64(), pl.Int64: pa.int64(), pl.Boolean: pa.bool_()}


def commit(
    writer: Writer,
    old: Sequence[RowFile],
    new: Sequence[RowFile],
    edits: Edits,
    kept: Deliveries,
    scratch: Path,
) -> set[tuple[int, int]]:
    """Returns the deliveries that lost a figure to one which came with them, each with that one."""
    stirred = [file for file in new if file.place.kind != "rejected"]
    others: list[RowFile] = []
    gone: list[RowFile] = []
    for file in (file for file in old if file.place.kind != "rejected"):
        if edits.touch(file):
            (gone if edits.fates(file).all() else stirred).append(file)
        else:
            others.append(file)
    ties = settle_conflicts([*stirred, *others], shared_hashes(stirred, others, gone), edits, kept, scratch)

    files = [*old, *new]
    altered = set(filter(edits.alter, files))
    altered |= _crowded(files, {file.place for file in (*altered, *new)})
    rewritten = _rewrite([file for file in files if file in altered], edits, scratch)
    added = [*(file for file in new if file not in altered), *rewritten]
    removed = [file for file in old if file in altered]
    if added or removed:
        _swap(writer, added, removed)
    return ties


def _crowded(files: Sequence[RowFile], changing: set[Place]) -> set[RowFile]:
    """Small files to merge. Only where rows change anyway, so that no month's usage is rebuilt for it."""
    small = defaultdict(list)
    for file in files:
        if file.rows < SMALL_FILE_ROWS and file.place in changing:
            small[file.place].append(file)
    return {file for group in small.values() if len(group) > MOST_SMALL_FILES for file in group}


def _rewrite(files: Sequence[RowFile], edits: Edits, scratch: Path) -> list[RowFile]:
    out = FileWriter(scratch)
    for file in sorted(files, key=lambda file: file.place.month):
        fates = edits.fates(file)
        if (fates >= Fate.DROPPED).all():
            continue
        rows = edits.read(file)
        out.add(file.place, rows.filter(fates == Fate.AS_IS))
        for fate, state in STATES.items():
            if (chosen := fates == fate).any():
                reason = pl.lit(OVERWRITTEN if fate is Fate.OVERWRITTEN else None, pl.String)
                out.add(file.place._replace(state=state), rows.filter(chosen).with_columns(reason=reason))
    return out.finish()


def _swap(writer: Writer, added: Sequence[RowFile], removed: Sequence[RowFile]) -> None:
    hashes = hashes_folder(writer.folder)
    hashes.mkdir(parents=True, exist_ok=True)
    paths = [writer.folder / file.place.folder / file.path.name for file in added]
    columns: dict[str, Any] = {}
    for file, path in zip(added, paths, strict=True):
        columns |= file.scan().collect_schema()
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file.path, path)
        if file.place.kind != "rejected":
            flush_to_disk(file.hashes_file)
            shutil.move(file.hashes_file, hashes / file.hashes_file.name)
    schema = pa.schema([(name, _TYPES.get(kind, pa.string())) for name, kind in columns.items()])
    writer.swap_files(paths, [file.path for file in removed], schema=schema, statistics=STATISTICS)


def sweep_hashes(table_folder: Path, files: Sequence[RowFile]) -> None:
    wanted = {str(file.hashes_file) for file in files}
    for folder, _, names in os.walk(hashes_folder(table_folder).parent):
        for path in {os.path.join(folder, name) for name in names} - wanted:
            os.unlink(path)
