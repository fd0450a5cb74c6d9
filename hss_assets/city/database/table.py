"""A country's buildings: one Delta table that holds every file's copy of each, and marks the current one.

`is_current` marks the copy that the views show, and `digest` changes when a copy's content does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hss_assets.city import schema
from hss_assets.city.countries import databases_folder
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table, empty_table

DATA_FILE = "data_file"


@dataclass(frozen=True)
class Held:
    """What the table has of one source file."""

    version: str
    scope: str | None
    dataset_id: str
    srid: int
    copies: int
    buildings: int
    """The copies that are current."""
    has_yielded: bool
    bounds: tuple[float, float, float, float] | None


def buildings_table(settings: Settings, country: str) -> Table:
    return schema.buildings_at(databases_folder(settings) / country)


class Snapshot:
    """The table as of one moment."""

    def __init__(self, table: Table) -> None:
        delta, self._schema = table.snapshot(), table.schema
        self.version = delta.version() if delta else None
        self.data_files = [table.path / Path(uri).name for uri in delta.file_uris()] if delta else []

    def copies(self, data_files: Sequence[Path] | None = None) -> pl.LazyFrame:
        """All rows, each with the path of its Parquet file."""
        files = list(self.data_files if data_files is None else data_files)
        if not files:
            return pl.DataFrame(empty_table(self._schema)).lazy().with_columns(pl.lit("").alias(DATA_FILE))
        return pl.scan_parquet(files, include_file_paths=DATA_FILE, glob=False, hive_partitioning=False)

    def buildings(self) -> pl.LazyFrame:
        """One row for each `lod` and `object_id`. Its `digest` tells whether it changed."""
        return self.copies().filter("is_current")

    def held(self) -> dict[str, Held]:
        """By source file. The rows are their own record of what was imported, so the two cannot disagree."""
        summary = (
            self.copies()
            .group_by("source_file")
            .agg(
                pl.first("source_version", "source_scope", "dataset_id", "srid"),
                pl.len(),
                pl.sum("is_current"),
                pl.col("has_yielded").any(),
                pl.min("xmin", "ymin"),
                pl.max("xmax", "ymax"),
            )
        )
        return {
            row[0]: Held(*row[1:8], bounds=None if row[8] is None else row[8:])  # type: ignore[misc]
            for row in summary.sort("source_file").collect(engine="streaming").iter_rows()
        }
