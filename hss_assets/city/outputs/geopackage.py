"""A country's buildings as a GeoPackage, laid out like that of a group of models."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import shapely

from hss_assets.city.database.table import DATA_FILE
from hss_assets.city.datasets import attribution
from hss_assets.city.features import schema
from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.city.features.rows import read_buildings
from hss_assets.city.outputs.snapshot import FIGURES, ArchiveSnapshot, open_snapshots
from hss_assets.city.outputs.stages import ArchiveStage
from hss_assets.city.readers.reproject import transformer
from hss_assets.geo.geopackage import GEOMETRY_COLUMN, Layer, write_geopackage
from hss_assets.geo.heights import geoid_heights_m
from hss_assets.reconcile.attempt import Attempt
from hss_assets.storage.atomic import replacing

_LISTS = ("attached_neighbour_id", "flags")
_FEATURES = pa.schema(
    [
        *[(name, pa.int64()) for name in ("fid", "FeatureID")],
        *[
            (name, pa.string())
            for name in ("GlobalId", "Name", "Class", "Storey", "SourceFile", "dataset_id")
        ],
        *[(name, pa.string() if name in _LISTS else schema.STORED.field(name).type) for name in FIGURES],
        ("ground_height", pa.float64()),
        (GEOMETRY_COLUMN, pa.binary()),
    ]
)
_PROPERTIES = pa.schema(
    [("FeatureID", pa.int64()), *[(name, pa.string()) for name in ("pset", "name", "value")]]
)
_CREDITS = pa.schema([(key, pa.string()) for key in attribution.KEYS])


@dataclass(frozen=True)
class BuiltGeoPackage:
    path: Path
    reused: bool


def build_geopackages(attempt: Attempt[ArchiveStage]) -> list[BuiltGeoPackage]:
    """One for each snapshot."""
    return [_build(snapshot) for snapshot in attempt.once(open_snapshots)]


def _build(snapshot: ArchiveSnapshot) -> BuiltGeoPackage:
    path = snapshot.cache / f"{snapshot.version}.gpkg"
    if path.exists():
        return BuiltGeoPackage(path, reused=True)
    for old in snapshot.cache.glob("*.gpkg*"):
        old.unlink()
    files = snapshot.buildings.partition_by(DATA_FILE) if len(snapshot.buildings) else []
    features = (_features(snapshot, rows) for rows in files)
    credits = pa.Table.from_pylist(snapshot.credits, _CREDITS)
    with replacing(path) as hidden:
        write_geopackage(
            hidden,
            [
                Layer(
                    "features", _FEATURES, features, "MultiPolygon", "EPSG:4326", ["FeatureID", "GlobalId"]
                ),
                Layer("properties", _PROPERTIES, map(_properties, files), indexed=["FeatureID"]),
                Layer("attribution", _CREDITS, [credits]),
            ],
        )
    return BuiltGeoPackage(path, reused=False)


def _features(snapshot: ArchiveSnapshot, rows: pl.DataFrame) -> pa.Table:
    stored = read_buildings(rows, ["footprint", "attributes", "addresses"])
    convert = transformer(snapshot.country.srid, 4326).transform
    outlines = shapely.from_wkb(stored["footprint"].to_numpy(zero_copy_only=False))
    outlines[~rows["has_plan"].to_numpy() | rows["longitude"].is_null().to_numpy()] = None
    outlines = shapely.transform(outlines, lambda points: np.column_stack(convert(*points.T)))
    ground = pl.col("zmin") * scale_at(snapshot.country.srid, 0)[2] + pl.col("height_offset")
    heights = (
        rows.select(pl.when("is_sane", pl.col("longitude").is_not_null()).then(ground)).to_series().to_numpy()
    )
    if snapshot.geoid_grid:
        heights = heights + geoid_heights_m(
            snapshot.geoid_grid, *rows.select("longitude", "latitude").to_numpy().T
        )
    names = map(_name, stored["attributes"].to_pylist(), stored["addresses"].to_pylist())
    return rows.with_columns(
        pl.col(_LISTS).list.join(", "),
        fid="building_feature_id",
        FeatureID="building_feature_id",
        GlobalId="object_id",
        Name=pl.Series(list(names), dtype=pl.String),
        Class=pl.lit("Building"),
        Storey=None,
        SourceFile="source_file",
        ground_height=pl.Series(np.where(np.isfinite(heights), heights.round(2), np.nan)).fill_nan(None),
        geom=pl.Series(shapely.to_wkb(outlines).tolist(), dtype=pl.Binary),
    ).to_arrow()


def _name(attributes: str, addresses: str) -> str | None:
    if '"name"' in attributes and (name := orjson.loads(attributes).get("name")):
        return _text(name[0] if isinstance(name, list) else name)
    address: dict[str, Any] = next(iter(orjson.loads(addresses)), {})
    return " ".join(str(address[key]) for key in ("street", "number") if key in address) or None


def _properties(rows: pl.DataFrame) -> pa.Table:
    stored = read_buildings(rows, ["attributes", "addresses", "parts"])
    columns: tuple[list[Any], ...] = ([], [], [], [])
    for number, building in zip(rows["building_feature_id"], stored.to_pylist(), strict=True):
        for title, values in _sets(building):
            given = {name: value for name, value in values.items() if value is not None}
            columns[0].extend([number] * len(given))
            columns[1].extend([title] * len(given))
            columns[2].extend(given)
            columns[3].extend(map(_text, given.values()))
    return pa.table(list(columns), schema=_PROPERTIES)


def _sets(building: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "Attributes", orjson.loads(building["attributes"])
    for number, address in enumerate(orjson.loads(building["addresses"]), 1):
        yield "Address" if number == 1 else f"Address {number}", address
    for number, part in enumerate(building["parts"]):
        if part["attributes"]:
            yield f"Part {part['id'] or number}", orjson.loads(part["attributes"])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
