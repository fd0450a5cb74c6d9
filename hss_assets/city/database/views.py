"""The SQL views over all countries' databases."""

from collections.abc import Iterable

from hss_assets.city import schema
from hss_assets.city.countries import databases_folder
from hss_assets.reconcile.listing import list_names
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table
from hss_assets.storage.tables.views import View

_BUILDINGS = """
    SELECT country, lod, dataset_id, object_id, source_file, attributes::JSON AS attributes,
        ST_GeomFromWKB(footprint) AS footprint, srid, addresses::JSON AS addresses, geometry_lod,
        len(list_filter(parts, lambda part: part.type = 'BuildingPart')) AS part_count,
        len(faces) AS face_count, xmin, ymin, zmin, xmax, ymax, zmax, issues
    FROM ({}) WHERE is_current
"""
_PARTS = """
    SELECT country, lod, object_id, number AS part, item.id AS part_id, item.type, item.parent,
        coalesce(CASE WHEN number = 0 THEN attributes ELSE item.attributes END, '{{}}')::JSON AS attributes
    FROM (
        SELECT country, lod, object_id, attributes, unnest(parts) AS item, unnest(range(len(parts))) AS number
        FROM ({}) WHERE is_current
    )
"""
_FACES = """
    SELECT country, lod, object_id, number AS face, item.part, item.type, item.is_inferred, item.in_solid,
        item.surface, item.host, item.surface_id, coalesce(item.attributes, '{{}}')::JSON AS attributes,
        item.rings
    FROM (
        SELECT country, lod, object_id, unnest(faces) AS item, unnest(range(len(faces))) AS number
        FROM ({}) WHERE is_current
    )
"""


def city_views(settings: Settings) -> list[View]:
    root = databases_folder(settings)
    # With no database yet, a table that was never written gives the views their columns.
    databases = [root / name for name in list_names(root, folders=True)] or [root / "none"]

    return [
        over_countries("buildings", _BUILDINGS, map(schema.buildings_at, databases)),
        over_countries("building_parts", _PARTS, map(schema.buildings_at, databases)),
        over_countries("building_faces", _FACES, map(schema.buildings_at, databases)),
        over_countries("dataset_attribution", "FROM ({})", map(schema.credits_at, databases)),
    ]


def over_countries(name: str, sql: str, tables: Iterable[Table]) -> View:
    """`sql` has {} where the rows of all the tables go."""
    named = {f"_{table.path.parts[-3]}_{table.path.name}_{i}": table for i, table in enumerate(tables)}
    return View(name, sql.format(" UNION ALL BY NAME ".join(f"FROM {alias}" for alias in named)), named)
