"""Features, surfaces and links under City2TABULA's column names. PostGIS is filled from the same SQL."""

from collections.abc import Sequence
from dataclasses import replace

from hss_assets.city.countries import databases_folder
from hss_assets.city.database.views import over_countries
from hss_assets.city.features import schema
from hss_assets.reconcile.listing import list_names
from hss_assets.settings import Settings
from hss_assets.storage.tables.views import View

_UNITS = {
    "m": "min_height max_height room_height storey_height",
    "sqm": "footprint_area area_total_roof area_total_wall area_party_wall area_total_floor attic_floor_area",
    "cbm": "min_volume max_volume",
}
_TWINS = ", ".join(f"'{unit}' AS {name}_unit" for unit, names in _UNITS.items() for name in names.split())

BUILDINGS = f"""
    SELECT country, lod, object_id, md5(concat_ws(':', lod, object_id))::UUID AS id, country_code, dataset_id,
        building_feature_id, {", ".join([*schema.VALUES.names, *schema.STATED.names, *schema.LABELS.names])},
        {schema.ROOM_HEIGHT_M}::DOUBLE AS room_height, {_TWINS},
        ST_GeomFromWKB(building_footprint_geom) AS building_footprint_geom,
        ST_GeomFromWKB(building_centroid_geom) AS building_centroid_geom,
        srid, longitude, latitude, created_at, updated_at, concat(basis, ':', labelling) AS version
    FROM ({{}}) WHERE is_shown
"""
SURFACES = """
    SELECT country, lod, md5(concat_ws(':', lod, object_id, item.face, item.piece))::UUID AS id,
        object_id AS building_object_id, NULL::BIGINT AS surface_feature_id,
        item.* REPLACE (ST_GeomFromWKB(item.geom) AS geom), created_at
    FROM (
        SELECT country, lod, object_id, updated_at AS created_at, unnest(surfaces) AS item
        FROM ({}) WHERE is_shown
    )
"""
_SOLIDS = """
    SELECT country, lod, object_id, building_feature_id, item.*
    FROM (
        SELECT country, lod, object_id, building_feature_id, unnest(solids) AS item
        FROM ({}) WHERE is_shown
    )
"""
LINKS = """
    SELECT * EXCLUDE (footprint_digest, source) REPLACE (ST_GeomFromWKB(geom) AS geom)
    FROM ({}) SEMI JOIN _city_footprints USING (country, object_id, footprint_digest)
"""
"""Links are made after features. Until then, those of a footprint that changed or went are left out."""
_FOOTPRINTS = """
    SELECT country, object_id, arg_min(left(md5(building_footprint_geom), 16), lod) AS footprint_digest
    FROM ({}) WHERE is_shown AND building_footprint_geom IS NOT NULL GROUP BY ALL
"""


def feature_views(settings: Settings, countries: Sequence[str] = ()) -> list[View]:
    countries = countries or list_names(databases_folder(settings), folders=True) or ["none"]
    features = [schema.features_table(settings, country) for country in countries]
    links = [schema.links_table(settings, country) for country in countries]
    return [
        over_countries("building_features", BUILDINGS, features),
        over_countries("surfaces", SURFACES, features),
        over_countries("building_solids", _SOLIDS, features),
        over_countries("_city_footprints", _FOOTPRINTS, features),
        replace(over_countries("building_links", LINKS, links), uses=("_city_footprints",)),
    ]
