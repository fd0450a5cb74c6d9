"""The Delta table of rows, and its Parquet files.

One table holds measurements, meters and rejected lines, winners and losers, so that one commit
takes a delivery in or out.
"""

import uuid
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from hss_assets.measurements.store.schema import ID

if TYPE_CHECKING:
    from deltalake import DeltaTable

ROWS_PER_FLUSH = 500_000
STATISTICS = ("delivery", "start_at", "end_at")
NO_MONTH = "none"

_DIFFERENCES = dict.fromkeys(("line", *STATISTICS), "DELTA_BINARY_PACKED") | {ID: "DELTA_BYTE_ARRAY"}


class Place(NamedTuple):
    """A partition of the table."""

    kind: str
    """measurements, meters, or rejected for lines that could not be read."""
    state: str
    """current, superseded, or rejected."""
    month: str

    @property
    def folder(self) -> str:
        return f"kind={self.kind}/state={self.state}/month={self.month}"


@dataclass(frozen=True)
class RowFile:
    path: Path
    place: Place
    rows: int
    deliveries: tuple[int, int]
    """The least and the greatest."""
    period_ms: tuple[int, int] | None
    hashes_file: Path

    def scan(self) -> pl.LazyFrame:
        return scan_file(self.path)

    def read(self, *columns: str) -> pl.DataFrame:
        return (self.scan().select(columns) if columns else self.scan()).collect()

    def may_hold(self, delivery: int) -> bool:
        return self.deliveries[0] <= delivery <= self.deliveries[1]

    def hashes(self) -> np.ndarray:
        """The sorted hashes of its ids. They only find candidates: the ids themselves decide."""
        try:
            return np.asarray(np.load(self.hashes_file, mmap_mode="r"))
        except (OSError, ValueError, EOFError):
            return _save_hashes(self.read(ID), self.hashes_file)


def scan_file(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def hashes_folder(table_folder: Path) -> Path:
    # Polars promises the same hash only within one release.
    return table_folder / "_ids" / pl.__version__


def live_files(table_folder: Path, snapshot: "DeltaTable") -> list[RowFile]:
    actions = pl.DataFrame(snapshot.get_add_actions(flatten=True))
    if actions.is_empty():
        return []
    bounds = [
        pl.col(name).dt.epoch("ms") if name in actions else pl.lit(None).alias(name)
        for name in ("min.start_at", "max.end_at")
    ]
    partition = [f"partition.{name}" for name in Place._fields]
    listed = actions.select("path", "num_records", "min.delivery", "max.delivery", *bounds, *partition)
    return [
        RowFile(
            table_folder / Place(*place).folder / Path(path).name,
            Place(*place),
            rows,
            (least, greatest),
            None if first is None else (first, last),
            hashes_folder(table_folder) / f"{Path(path).stem}.npy",
        )
        for path, rows, least, greatest, first, last, *place in listed.sort("path").rows()
    ]


class FileWriter:
    """Gathers rows by partition and writes them, outside the table, to files of a useful size."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: dict[Place, list[pl.DataFrame]] = defaultdict(list)
        self._rows = 0
        self._files: list[RowFile] = []

    def add(self, place: Place, rows: pl.DataFrame) -> None:
        if rows.height:
            self._waiting[place].append(rows)
            self._rows += rows.height
        if self._rows >= ROWS_PER_FLUSH:
            self._flush()

    def finish(self) -> list[RowFile]:
        self._flush()
        return self._files

    def _flush(self) -> None:
        while self._waiting:
            place, frames = self._waiting.popitem()
            self._files.append(self._write(place, pl.concat(frames, how="diagonal")))
        self._rows = 0

    def _write(self, place: Place, rows: pl.DataFrame) -> RowFile:
        path = self._folder / f"{uuid.uuid4().hex}.parquet"
        _write_parquet(rows, path)
        if place.kind != "rejected":
            _save_hashes(rows, path.with_suffix(".npy"))
        deliveries = rows.select(least=pl.min("delivery"), greatest=pl.max("delivery")).row(0)
        period = None
        if place.kind == "measurements":
            period = rows.select(pl.min("start_at").dt.epoch("ms"), pl.max("end_at").dt.epoch("ms")).row(0)
        return RowFile(path, place, rows.height, deliveries, period, path.with_suffix(".npy"))


def _write_parquet(rows: pl.DataFrame, path: Path) -> None:
    """Neighbouring rows differ little in their times and ids. Polars cannot store just the differences."""
    encodings = {name: encoding for name, encoding in _DIFFERENCES.items() if name in rows}
    pq.write_table(
        rows.to_arrow(compat_level=pl.CompatLevel.newest()),
        path,
        row_group_size=ROWS_PER_FLUSH // 2,
        compression="zstd",
        use_dictionary=[name for name, kind in rows.schema.items() if kind == pl.String and name != ID],
        column_encoding=encodings,
        write_statistics=list(STATISTICS),
        store_schema=False,
    )


def _save_hashes(rows: pl.DataFrame, file: Path) -> np.ndarray:
    hashes = np.sort(rows[ID].hash().to_numpy())
    file.parent.mkdir(parents=True, exist_ok=True)
    np.save(file, hashes)
    return hashes
