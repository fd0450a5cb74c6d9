"""Which source files a run must look at: those that differ from the last whole run's, and those around them.

So a corrected tile costs the same however large its country is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.city.database.table import DATA_FILE, Snapshot
from hss_assets.city.features.geometry.contacts import near_boxes
from hss_assets.city.features.rows import KEY
from hss_assets.city.schema import BOUNDS
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.tables.summaries import store_summary, stored_summary, summarised

_EXTENT = (pl.min("xmin", "ymin"), pl.max("xmax", "ymax"))
_TILE = {"source_file": pl.String, "hash": pl.UInt64, **dict.fromkeys(BOUNDS, pl.Float64)}
_IMPORTED = _TILE | dict.fromkeys(("dataset_id", "first_id", "last_id"), pl.String)


@dataclass(frozen=True)
class Part:
    """Source files, by their paths."""

    due: Sequence[str]
    """Those whose buildings may need to be measured again or removed."""
    needed: Sequence[str]
    """Those, and the ones with their neighbours."""


class Tiles:
    """What the tables of buildings and of neighbours hold of each source file. `folder` keeps notes of it."""

    def __init__(self, folder: Path, buildings: Snapshot, neighbours: Snapshot) -> None:
        # Polars promises the same hash only within one release.
        self._folder = folder / "_tiles" / pl.__version__
        self._imported = self._summarise(buildings, "buildings")
        self._all = pl.concat([self._imported, self._summarise(neighbours, "neighbours")])
        self._now = self._all.group_by("source_file").agg(pl.sum("hash"), *_EXTENT)

    @property
    def samples(self) -> pl.DataFrame:
        """The `dataset_id` with the first and the last `object_id` of each source file."""
        ends = self._imported.select("dataset_id", object_id=pl.concat_list("first_id", "last_id"))
        return ends.explode("object_id", empty_as_null=False)

    @property
    def norths(self) -> tuple[float, float]:
        return self._now.select(pl.min("ymin").fill_null(0), pl.max("ymax").fill_null(0)).row(0)

    def changed_since(self, state: object, margin: float) -> Part | None:
        """None unless a whole run has left that `state`. Buildings within `margin` are neighbours."""
        if not (note := self._note(state)).exists():
            return None
        both = pl.concat([stored_summary(note, _TILE), self._now])
        changed = both.unique(["source_file", "hash"], keep="none")["source_file"].unique()
        due = _around(both, changed, margin)
        return Part(due.to_list(), _around(both, due, margin).to_list())

    def note_whole_run(self, state: object) -> None:
        for old in self._folder.glob("state-*"):
            old.unlink()
        store_summary(self._now, self._note(state))

    def imported_files(self, snapshot: Snapshot, sources: Sequence[str]) -> list[Path]:
        names = set(self._all.filter(pl.col("source_file").is_in(sources))["of"])
        return [file for file in snapshot.data_files if file.name in names]

    def measured_files(self, features: Snapshot, sources: Sequence[str]) -> list[Path]:
        def summarise(names: list[str]) -> pl.DataFrame:
            return by_file(features, names).select("source_file", "of").unique().collect(engine="streaming")

        every = [file.name for file in features.data_files]
        held = summarised(self._folder / "features.parquet", every, summarise, {"source_file": pl.String})
        names = set(held.filter(pl.col("source_file").is_in(sources))["of"])
        return [file for file in features.data_files if file.name in names]

    def _note(self, state: object) -> Path:
        return self._folder / f"state-{fingerprint(state)[:32]}.parquet"

    def _summarise(self, snapshot: Snapshot, table: str) -> pl.DataFrame:
        def summarise(names: list[str]) -> pl.DataFrame:
            identity = pl.concat_str(pl.lit(table), *KEY, "digest", "dataset_id", separator="\n")
            rows = by_file(snapshot, names).filter("is_current").group_by("of", "source_file")
            ids = {"first_id": pl.min("object_id"), "last_id": pl.max("object_id")}
            found = rows.agg(*_EXTENT, pl.first("dataset_id"), hash=identity.hash().sum(), **ids)
            return found.collect(engine="streaming")

        names = [file.name for file in snapshot.data_files]
        return summarised(self._folder / f"{table}.parquet", names, summarise, _IMPORTED)


def by_file(snapshot: Snapshot, names: Sequence[str]) -> pl.LazyFrame:
    """The rows of the data files with these names, each with that name as `of`."""
    wanted = set(names)
    rows = snapshot.copies([file for file in snapshot.data_files if file.name in wanted])
    return rows.with_columns(of=pl.col(DATA_FILE).str.split("/").list.last())


def _around(tiles: pl.DataFrame, sources: pl.Series, margin: float) -> pl.Series:
    asking = np.flatnonzero(tiles["source_file"].is_in(sources.implode()))
    near = near_boxes(tiles.select(BOUNDS).to_numpy(), margin, asking)[1]
    return pl.concat([sources, tiles["source_file"].gather(near)]).unique()
