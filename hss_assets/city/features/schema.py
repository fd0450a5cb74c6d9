"""A building's features as they are stored: one row, with its solids and surfaces nested."""

import pyarrow as pa

from hss_assets.city.features.state import features_folder, kept_folder
from hss_assets.city.schema import BOUNDS
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table

FORMAT_VERSION = 1
ROOM_HEIGHT_M = 2.5
TIME = pa.timestamp("us", "UTC")


def _typed(kind: pa.DataType, names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, kind) for name in names.split()]


SURFACE = pa.struct(
    [
        *_typed(pa.int32(), "face piece"),
        *_typed(pa.string(), "surface_object_id surface_type"),
        *_typed(pa.float64(), "surface_area tilt azimuth slope aspect height horizontal_extent slope_extent"),
        *_typed(pa.bool_(), "area_below_precision is_valid is_planar is_party_wall"),
        ("neighbour_object_id", pa.string()),
        ("geom", pa.binary()),
    ]
)
SOLID = pa.struct(
    [
        ("owner_object_id", pa.string()),
        *_typed(pa.float64(), "footprint_area min_height max_height attic_floor_area"),
        *_typed(pa.int32(), "stack tier"),
        *_typed(pa.float64(), "base_height floor_height plan_area"),
    ]
)
"""`tier` solids lie beneath one in its `stack`. Its base, and its lowest floor outside them, lie so high."""

VALUES = pa.schema(
    [
        *_typed(pa.float64(), "footprint_area min_height max_height min_volume max_volume solid_volume"),
        *_typed(pa.float64(), "area_total_roof area_total_wall area_party_wall attic_floor_area"),
        *_typed(pa.int32(), "surface_count_roof surface_count_wall surface_count_floor"),
        *_typed(pa.int32(), "footprint_complexity roof_complexity"),
        ("has_attached_neighbour", pa.bool_()),
        ("attached_neighbour_id", pa.list_(pa.string())),
        *_typed(pa.int32(), "total_attached_neighbour attached_neighbour_class"),
        ("flags", pa.list_(pa.string())),
    ]
)
SHAPES = pa.schema(
    [
        *_typed(pa.binary(), "building_footprint_geom building_centroid_geom"),
        ("solids", pa.list_(SOLID)),
        ("surfaces", pa.list_(SURFACE)),
    ]
)
MEASURED = pa.schema([("is_shown", pa.bool_()), *VALUES, *SHAPES])
"""What the geometry decides. A building with neither wall nor roof is stored as done, and not shown."""

STATED = pa.schema(
    [
        ("construction_year", pa.int32()),
        ("function_code", pa.string()),
        *_typed(pa.int32(), "stated_storeys stated_full_storeys"),
        ("stated_storey_area", pa.float64()),
    ]
)
"""What the provider's attributes say. `stated_storey_area` is the floor of those full storeys."""

LABELS = pa.schema(
    [
        *_typed(pa.float64(), "storey_height area_total_floor"),
        *_typed(pa.int32(), "full_storeys number_of_storeys"),
        ("attic_storey", pa.bool_()),
        *_typed(pa.string(), "use_type use_dataset_id"),
        ("residential", pa.bool_()),
        ("tabula_variant_code_id", pa.int32()),
        *_typed(pa.string(), "tabula_variant_code tabula_type comment"),
        ("tabula_distance", pa.float64()),
        *_typed(pa.bool_(), "year_mismatch not_residential age_is_guessed"),
    ]
)
"""What follows from the above, the settings and the user's tables, with no look at the geometry."""

IDS = pa.schema(
    [
        ("lod", pa.int32()),
        ("object_id", pa.string()),
        ("building_feature_id", pa.int64()),
        ("created_at", TIME),
    ]
)

STORED = pa.schema(
    [
        *IDS,
        *_typed(pa.string(), "country country_code dataset_id source_file"),
        ("srid", pa.int32()),
        *[(name, pa.float64()) for name in (*BOUNDS, "longitude", "latitude")],
        ("basis", pa.int64()),
        ("labelling", pa.string()),
        ("updated_at", TIME),
        *MEASURED,
        *STATED,
        *LABELS,
    ]
)
"""`basis` is a hash of the building and those beside it; `labelling` one of what its labels came from."""

LINKS = pa.schema(
    [
        *_typed(pa.string(), "country object_id country_code osm_id pylovo_table"),
        ("match_type", pa.int16()),
        ("match_confidence", pa.float64()),
        ("geom", pa.binary()),
        ("srid", pa.int32()),
        ("created_at", TIME),
        *_typed(pa.string(), "footprint_digest source"),
    ]
)


def features_table(settings: Settings, country: str) -> Table:
    return Table(features_folder(settings, country) / "buildings", STORED, format_version=FORMAT_VERSION)


def links_table(settings: Settings, country: str) -> Table:
    return Table(features_folder(settings, country) / "links", LINKS, format_version=FORMAT_VERSION)


def ids_table(settings: Settings, country: str) -> Table:
    return Table(kept_folder(settings, country) / "ids", IDS, format_version=FORMAT_VERSION)
