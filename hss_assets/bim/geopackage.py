"""A group's GeoPackage: a footprint for each element, and all its properties."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import shapely

from hss_assets.bim.group import Group, Member
from hss_assets.geo.geopackage import GEOMETRY_COLUMN, Layer, write_geopackage
from hss_assets.storage.atomic import flush_to_disk

_FEATURES = pa.schema(
    {
        "fid": pa.int64(),
        "FeatureID": pa.int32(),
        **dict.fromkeys(("GlobalId", "Name", "Class", "Storey", "SourceFile"), pa.string()),
        GEOMETRY_COLUMN: pa.binary(),
    }
)
_PROPERTIES = pa.schema(
    {"FeatureID": pa.int32(), **dict.fromkeys(("pset", "name", "value", "unit"), pa.string())}
)


@dataclass(frozen=True)
class BuiltGeoPackage:
    path: Path
    version: str
    reused: bool


def build_geopackage(group: Group) -> BuiltGeoPackage:
    if group.vendor and (converted := group.vendor.geopackage()):
        return BuiltGeoPackage(converted.path, converted.version, converted.reused)
    path = group.workspace.cache / "geopackage" / f"{group.rows_version}.gpkg"
    if path.is_file():
        return BuiltGeoPackage(path, group.rows_version, reused=True)
    features = Layer(
        "features",
        _FEATURES,
        map(_features, group.members),
        geometry_type="MultiPolygon",
        crs="EPSG:4326",
        indexed=("FeatureID", "GlobalId"),
        description="One row for each element. FeatureID is what a pick in the tiles returns.",
    )
    properties = Layer(
        "properties",
        _PROPERTIES,
        map(_properties, group.members),
        indexed=("FeatureID",),
        description="Attributes, properties, quantities and materials, by FeatureID.",
    )
    made = group.workspace.scratch / path.name
    write_geopackage(made, [features, properties])
    flush_to_disk(made)
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir(parents=True)
    os.replace(made, path)
    return BuiltGeoPackage(path, group.rows_version, reused=False)


def _features(member: Member) -> pa.Table:
    elements = member.model.elements()
    columns = [
        member.feature_ids,
        member.feature_ids,
        *elements.select(["global_id", "name", "class", "storey"]).columns,
        pa.repeat(member.file, len(elements)),
        pa.array(shapely.to_wkb(member.footprints(elements)), pa.binary()),
    ]
    return pa.table(columns, names=_FEATURES.names)


def _properties(member: Member) -> pa.Table:
    properties = member.model.properties()
    return properties.append_column("FeatureID", [member.feature_ids[properties["element"].to_numpy()]])
