"""A group's GeoPackage: a footprint for each element, all its properties, and the models' data."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import shapely

from hss_assets.bim.federation.rows import schema_of
from hss_assets.bim.group import Group, Member
from hss_assets.geo.geopackage import GEOMETRY_COLUMN, Index, Layer, write_geopackage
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
# Each table's description and indexes. None has a column FeatureID, so picks are looked up in `features`.
_DATA: dict[str, tuple[str, tuple[Index, ...]]] = {
    "objects": (
        "One row for each element, drawn or not, with its building, level and room.",
        ("feature_id", "global_id", ("building", "level", "space_id"), "space_id", "class", "source_file"),
    ),
    "spaces": ("One row for each room.", ("global_id", ("building", "level"))),
    "storeys": ("One row for each storey of each file. Its level is the same in all of them.", ()),
    "quantities": ("Each element's length, area and volume, as stated or computed.", ("global_id",)),
    "material_quantities": ("Each element's volume by material.", ("global_id",)),
    "system_members": ("The members of systems, circuits and zones.", ("system_id", "global_id")),
    "connections": ("The elements that ports connect.", ("from_id", "to_id")),
    "object_properties": ("The properties of rooms, storeys and what is not drawn.", ("global_id",)),
}


@dataclass(frozen=True)
class BuiltGeoPackage:
    path: Path
    version: str
    reused: bool


def build_geopackage(group: Group) -> BuiltGeoPackage:
    if group.vendor and (converted := group.vendor.geopackage()):
        return BuiltGeoPackage(converted.path, converted.version, converted.reused)
    path = group.workspace.cache / "geopackage" / f"{group.data_version}.gpkg"
    if path.is_file():
        return BuiltGeoPackage(path, group.data_version, reused=True)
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
    write_geopackage(made, [features, properties, *(_data_layer(group, view) for view in _DATA)])
    flush_to_disk(made)
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir(parents=True)
    os.replace(made, path)
    return BuiltGeoPackage(path, group.data_version, reused=False)


def _data_layer(group: Group, view: str) -> Layer:
    description, indexed = _DATA[view]
    rows = group.federation.rows(view)
    if view != "spaces":
        return Layer(view, schema_of(view), rows, indexed=indexed, description=description)
    schema = schema_of(view, **{GEOMETRY_COLUMN: pa.binary()})
    rooms = (own.rename_columns(schema.names) for own in rows)
    return Layer(view, schema, rooms, "MultiPolygon", "EPSG:4326", indexed, description)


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
