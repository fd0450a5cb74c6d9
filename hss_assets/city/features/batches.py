"""What a worker does: measure a batch of buildings, or write older rows again."""

import datetime as dt
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from hss_assets.city.countries import Country
from hss_assets.city.features import schema
from hss_assets.city.features.geometry.measures import blank, measure
from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.city.features.labels.labelling import Labeller
from hss_assets.city.features.labels.stated import stated
from hss_assets.city.features.rows import KEY, read_buildings, write_rows
from hss_assets.city.readers.model import ASTRAY
from hss_assets.city.readers.reproject import system, transformer

log = logging.getLogger(__name__)

BAND_DEGREES = 0.01
"""Degrees become metres by one scale within such a band of latitude, which is true to 0.01 %."""


@dataclass(frozen=True)
class Batch:
    index: pl.DataFrame
    """Of one LoD, sorted by id: the buildings that are `is_own`, and those beside them."""
    country: Country
    labeller: Labeller
    folder: Path

    def run(self) -> Path:
        index, srid = self.index, self.country.srid
        buildings = read_buildings(index, ["footprint", "attributes", "issues", "parts", "faces"])
        is_own, is_sane = index["is_own"].to_numpy(), index["is_sane"].to_numpy()
        north = ((index["ymin"] + index["ymax"]) / 2).fill_null(0).to_numpy()
        bands = np.floor(north / BAND_DEGREES) if system(srid).is_geographic else np.zeros(len(index))
        is_flat = (index["has_plan"] & ~index["has_height"]).to_numpy()
        unfit, flat = np.flatnonzero(is_own & ~is_sane & ~is_flat), np.flatnonzero(is_own & is_flat)
        places, measured = [unfit, flat], [blank(len(unfit), "unmeasurable"), blank(len(flat), "no_height")]
        for band in np.unique(bands[is_own & is_sane]).tolist():
            is_near = is_sane & (np.abs(bands - band) <= 3)
            near = buildings if is_near.all() else buildings.filter(is_near)
            is_due = is_own & is_sane & (bands == band)
            places.append(np.flatnonzero(is_due))
            measured.append(_measure(near, is_due[is_near], scale_at(srid, (band + 0.5) * BAND_DEGREES)))
        order = np.concatenate(places)
        rows, own = pa.concat_tables(measured), index[order]

        centres = shapely.from_wkb(rows["building_centroid_geom"].to_numpy(zero_copy_only=False))
        x, y = shapely.bounds(centres)[:, :2].T
        x = np.where(np.isnan(x), ((own["xmin"] + own["xmax"]) / 2).to_numpy(), x)
        longitude, latitude = transformer(srid, 4326).transform(
            x.tolist(), np.where(np.isnan(y), north[order], y).tolist()
        )
        is_astray = pl.Series(buildings["issues"].take(order)).list.contains(ASTRAY)
        known = own.with_columns(
            country=pl.lit(self.country.name),
            srid=srid,
            longitude=pl.Series(longitude),
            latitude=pl.Series(latitude),
        ).with_columns(
            pl.when(pl.col(name).is_finite(), ~is_astray).then(name) for name in ("longitude", "latitude")
        )
        said = stated(buildings.select(["attributes", "parts"]).take(order), rows["solids"])
        for more in (known.to_arrow(), said):
            for name in more.column_names:
                rows = rows.append_column(name, more[name])
        return write_rows(_labelled(rows, self.country, self.labeller), self.folder)


@dataclass(frozen=True)
class Rewrite:
    files: Sequence[Path]
    keep: pl.DataFrame
    """The keys of the rows that stay."""
    country: Country
    labeller: Labeller
    folder: Path

    def run(self) -> Path:
        rows = pa.concat_tables(pq.ParquetFile(file).read(use_threads=False) for file in self.files)
        kept = pl.DataFrame(rows.select([*KEY, "labelling"])).with_row_index().join(self.keep, KEY, "semi")
        rows = rows.take(kept["index"].sort().to_numpy())
        if (kept["labelling"] != self.labeller.version).any():
            rows = _labelled(rows, self.country, self.labeller)
        return write_rows(rows, self.folder)


def run_task(task: Batch | Rewrite) -> Path:
    return task.run()


def _measure(buildings: pa.Table, is_own: np.ndarray, scale: np.ndarray) -> pa.Table:
    """Where GEOS gives up, halving finds the building that it gives up on."""
    try:
        return measure(buildings, is_own, scale)
    except shapely.errors.GEOSException as error:
        own = np.flatnonzero(is_own)
        if len(own) == 1:
            log.warning("%s cannot be measured: %s", buildings["object_id"][own[0]], error)
            return blank(1, "unmeasurable")
        is_early = np.arange(len(is_own)) < own[len(own) // 2]
        return pa.concat_tables(_measure(buildings, is_own & half, scale) for half in (is_early, ~is_early))


def _labelled(rows: pa.Table, country: Country, labeller: Labeller) -> pa.Table:
    alike = {
        "country_code": country.iso,
        "labelling": labeller.version,
        "updated_at": dt.datetime.now(dt.UTC),
    }
    columns = dict(zip(rows.column_names, rows.columns, strict=True)) | labeller.label(rows)
    for name, value in alike.items():
        columns[name] = pa.repeat(pa.scalar(value, schema.STORED.field(name).type), len(rows))
    return pa.Table.from_arrays([columns[f.name].cast(f.type) for f in schema.STORED], schema=schema.STORED)
