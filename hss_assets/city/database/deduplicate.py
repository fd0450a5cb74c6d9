"""Counting ground once where two files, such as two editions, have different ids for its buildings."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from hss_assets.city.database.commit import Counts, set_standing
from hss_assets.city.database.conflicts import Conflict, contenders
from hss_assets.city.database.table import DATA_FILE, Held, Snapshot
from hss_assets.storage.tables.delta import Writer

_COPY = ["source_file", "object_id"]
_COVERED = 0.5
"""Of either footprint, since an edition may split a building, join two, or pull down a wing."""


def count_ground_once(
    writer: Writer,
    snapshot: Snapshot,
    held: Mapping[str, Held],
    conflicts: Sequence[Conflict],
    is_gone: Callable[[str], bool],
) -> Counts:
    """A building that a preferred file covers is not current, and is again once nothing covers it.

    A file that is there is preferred to one that is gone, then the later made, then the first by its path.
    """
    files = {name for conflict in conflicts for name in conflict.files}
    files |= {name for name, file in held.items() if file.copies > file.buildings}
    if not files:
        return Counts()
    rows = contenders(snapshot, files)
    covered = [rows.select(_COPY).clear()]
    for conflict in conflicts:
        both = [_buildings(snapshot, rows.filter(source_file=name)) for name in conflict.files]
        first, second = (
            (not is_gone(name), str(own["made"].max() or ""))
            for name, own in zip(conflict.files, both, strict=True)
        )
        covered.append(_under(*both) if second > first else _under(*both[::-1]))
    marked = rows.join(pl.concat(covered).unique().with_columns(is_free=False), _COPY, "left")
    changed = marked.filter(pl.col("is_current") != pl.col("is_free").fill_null(True))
    if changed.is_empty():
        return Counts()
    set_standing(writer, changed.with_columns(~pl.col("is_current")))
    hidden = int(changed["is_current"].sum())
    return Counts(added=len(changed) - hidden, removed=hidden)


def _buildings(snapshot: Snapshot, rows: pl.DataFrame) -> pl.DataFrame:
    return (
        snapshot.copies([Path(file) for file in rows[DATA_FILE].unique()])
        .join(rows.lazy(), _COPY, "semi")
        .select(*_COPY, "footprint", made=pl.col("attributes").str.json_path_match("$.creationDate"))
        .collect()
    )


def _under(losing: pl.DataFrame, winning: pl.DataFrame) -> pl.DataFrame:
    theirs, ours = (shapely.from_wkb(rows["footprint"].to_numpy()) for rows in (winning, losing))
    own, other = shapely.STRtree(theirs).query(ours, "intersects")
    shared = shapely.area(shapely.intersection(ours[own], theirs[other]))
    is_covered = np.bincount(own, shared, len(ours)) > _COVERED * shapely.area(ours)
    is_covered[own[shared > _COVERED * shapely.area(theirs[other])]] = True
    return losing.filter(is_covered).select(_COPY)
