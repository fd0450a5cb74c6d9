"""The buildings beside those that a box or a limit imported. They are in no view, and give party walls.

They are kept with the database, since they too outlive the files that they came from.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely
from pyarrow import feather

from hss_assets.city import schema
from hss_assets.city.countries import Country, databases_folder, read_pins
from hss_assets.city.database.commit import pack
from hss_assets.city.database.table import DATA_FILE, Held, Snapshot
from hss_assets.city.datasets.folders import Dataset
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.parse_cache import ParseCache, Parsed, content_of
from hss_assets.city.readers.parse_dataset import DatasetParser, read_keys, selected
from hss_assets.city.readers.reproject import metres_per_unit
from hss_assets.settings import Settings
from hss_assets.storage.names import printable
from hss_assets.storage.tables.delta import Table, table_exists

REACH_M = 0.2
"""Twice the gap that attached buildings may have."""
LARGEST_M = 5000
"""A building beyond this, on any axis, has a stray point."""

_COPY = ["lod", "object_id", "source_file", "dataset_id", "digest"]


def neighbours_table(settings: Settings, country: str) -> Table:
    return schema.neighbours_at(databases_folder(settings) / country)


def ground_around(parsers: Sequence[DatasetParser], box: Box, srid: int) -> Box | None:
    """Where the neighbours of the buildings that a box selects may lie."""
    found = [np.empty((0, 4))]
    for parser in parsers:
        for parsed in parser.results.values():
            if not parsed.error:
                keys = read_keys(parser.cache.rows_of(parsed))
                found.append(_bounds(keys)[selected(keys, box)])
    reaches = _reaches(np.concatenate(found), srid)
    return Box(*shapely.total_bounds(reaches).tolist()) if len(reaches) else None


def update_neighbours(
    settings: Settings,
    country: Country,
    datasets: Sequence[Dataset],
    imported: Snapshot,
    held: Mapping[str, Held],
    is_dropped: Callable[[str], bool],
) -> None:
    """From the files that are parsed and not imported whole. Call it while holding the buildings' table."""
    table = neighbours_table(settings, country.name)
    if not (table_exists(table.path) or any(file.scope for file in held.values())):
        return
    buildings = imported.copies().select("lod", "object_id", "source_scope", *schema.BOUNDS).collect()
    in_part = buildings.filter(pl.col("source_scope").is_not_null()).select(schema.BOUNDS).to_numpy()
    tree = shapely.STRtree(_reaches(in_part, country.srid))

    def near(bounds: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(len(bounds)), tree.query(shapely.box(*bounds.T))[0])

    before = Snapshot(table)
    old = before.copies().select(*_COPY, *schema.BOUNDS, "source_version", DATA_FILE).collect()
    withdrawn = read_pins(settings, country.name).withdrawn
    sources, found = {}, []
    for name, dataset, parsed, rows in _parsed_files(settings, country, datasets):
        # A version that is held back says nothing of the buildings that stay.
        is_due = name not in held or content_of(held[name].version) == content_of(parsed.version)
        if is_due and parsed.bounds and len(tree.query(shapely.box(*parsed.bounds))):
            assert dataset.attribution
            origin = {"lod": dataset.lod, "source_file": name, "dataset_id": dataset.attribution.dataset_id}
            origin["source_version"] = parsed.version
            sources[name] = rows, {"country": country.name, "srid": country.srid, **origin}
            found.append(
                pl.DataFrame(read_keys(rows)).with_columns(**{k: pl.lit(v) for k, v in origin.items()})
            )
    copies = pl.concat(
        [*found, old.filter(~pl.col("source_file").is_in(list(sources)))], how="diagonal_relaxed"
    )
    unwanted = [
        name
        for name, version in copies.select("source_file", "source_version").unique().iter_rows()
        if is_dropped(name)
        or withdrawn.get(name) == content_of(version)
        or (name in held and not held[name].scope)
    ]
    wanted = (
        copies.filter(near(copies.select(schema.BOUNDS).to_numpy()), ~pl.col("source_file").is_in(unwanted))
        .join(buildings, ["lod", "object_id"], "anti", maintain_order="left")
        .unique(["lod", "object_id"], keep="first", maintain_order=True)
    )
    if set(wanted.select(_COPY).rows()) != set(old.select(_COPY).rows()):
        staying, arriving = old.join(wanted, _COPY, "semi"), wanted.join(old, _COPY, "anti")
        with table.writer() as writer:
            files = pack(_rows(staying, arriving, sources), writer.folder)
            writer.swap_files(files, before.data_files, statistics=schema.BOUNDS)
            writer.vacuum()


def _parsed_files(
    settings: Settings, country: Country, datasets: Sequence[Dataset]
) -> Iterator[tuple[str, Dataset, Parsed, Path]]:
    for dataset in datasets:
        cache = ParseCache(settings, dataset.name)
        for path, state in cache.read().items():
            if (parsed := state.parsed) and not parsed.error and parsed.srid == country.srid:
                yield f"{printable(dataset.name)}/{path}", dataset, parsed, cache.rows_of(parsed)


def _rows(
    staying: pl.DataFrame, arriving: pl.DataFrame, sources: Mapping[str, tuple[Path, Mapping[str, object]]]
) -> Iterator[pa.RecordBatch]:
    for (file,), keys in staying.group_by(DATA_FILE):
        rows = pq.ParquetFile(file).read().cast(schema.STORED)
        places = pl.DataFrame(rows.select(_COPY)).with_row_index().join(keys, _COPY, "semi")
        yield from rows.take(places["index"].to_numpy()).to_batches()
    for (name,), keys in arriving.group_by("source_file"):
        file, origin = sources[name]
        rows = feather.read_table(file, memory_map=False)
        rows = rows.filter(pc.is_in(rows["object_id"], keys["object_id"].to_arrow().cast(pa.string())))
        alike = {**origin, "is_current": True, "has_yielded": False}
        for field in (*schema.ORIGIN, *schema.STANDING):
            rows = rows.append_column(
                field, pa.repeat(pa.scalar(alike.get(field.name), field.type), len(rows))
            )
        yield from rows.to_batches()


def _bounds(keys: pa.Table) -> np.ndarray:
    return np.column_stack([keys[name].to_numpy() for name in schema.BOUNDS])


def _reaches(bounds: np.ndarray, srid: int) -> np.ndarray:
    """The envelopes, grown by the reach, of the buildings that have no stray point."""
    bounds = bounds[np.isfinite(bounds).all(axis=1)]
    metres = metres_per_unit(srid, float(np.median(bounds[:, 1])) if len(bounds) else 0)[:2]
    bounds = bounds[((bounds[:, 2:] - bounds[:, :2]) * metres <= LARGEST_M).all(axis=1)]
    return shapely.box(*(bounds[:, :2] - REACH_M / metres).T, *(bounds[:, 2:] + REACH_M / metres).T)
