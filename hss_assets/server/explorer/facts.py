"""What a model says of one object, of one room, and of all its rooms."""

import sqlite3

import shapely

from hss_assets.publish.wfs.shapes import decode
from hss_assets.server.explorer.scopes import Json, Scope, records
from hss_assets.server.explorer.tree import ROOM_LABEL, SYSTEM_LABEL

_MOST_LISTED = 200
_OBJECT_LABEL = "coalesce(nullif(name, ''), class, global_id) AS label, global_id, feature_id"


def describe(model: sqlite3.Connection, scope: Scope) -> Json | None:
    """Of the room, or else of the feature or object, that the scope names."""
    if scope.space:
        return _room(model, scope.space)
    column, value = ("global_id", scope.object) if scope.object else ("feature_id", scope.feature)
    for found in records(model, f"SELECT * FROM objects WHERE {column} = ? LIMIT 1", [value]):
        own = [found["global_id"]]
        related = {
            "room": (f"SELECT global_id, {ROOM_LABEL} AS label FROM spaces WHERE global_id = ?", "space_id"),
            "whole": (f"SELECT {_OBJECT_LABEL} FROM objects WHERE global_id = ?", "parent_id"),
            "quantities": ("SELECT * FROM quantities WHERE global_id = ?", "global_id"),
        }
        found |= {
            name: next(iter(records(model, f"{query} LIMIT 1", [found[key]])), None)
            for name, (query, key) in related.items()
        }
        materials = "SELECT material, volume_m3 FROM material_quantities WHERE global_id = ?"
        connected = f"""SELECT {_OBJECT_LABEL} FROM objects WHERE global_id IN (
            SELECT to_id FROM connections WHERE from_id = ?1
            UNION SELECT from_id FROM connections WHERE to_id = ?1
        ) LIMIT {_MOST_LISTED}"""
        return found | {
            "materials": records(model, materials, own),
            "systems": _systems(model, found["global_id"]),
            "connected": records(model, connected, own),
            "properties": _properties(model, found["global_id"]),
        }
    return None


def rooms(model: sqlite3.Connection, pset: str | None, name: str | None) -> Json:
    """With the names of their properties, and each one's `value` of the property that is named."""
    query = f"""
        SELECT global_id, {ROOM_LABEL} AS label, long_name, building, level, storey, area_m2, volume_m3,
            bottom_m, top_m, geom, (SELECT count(*) FROM objects WHERE space_id = spaces.global_id) AS objects
        FROM spaces WHERE is_room AND geom IS NOT NULL AND bottom_m IS NOT NULL"""
    found = records(model, query)
    of_rooms = "FROM object_properties WHERE global_id IN (SELECT global_id FROM spaces)"
    chosen = records(
        model, f"SELECT global_id, value, unit {of_rooms} AND pset IS ? AND name = ?", [pset, name]
    )
    values = {row["global_id"]: row for row in chosen}
    for room, outline in zip(found, decode([room.pop("geom") for room in found]), strict=True):
        room["polygons"] = [
            [shapely.get_coordinates(ring).ravel().tolist() for ring in shapely.get_rings(polygon)]
            for polygon in shapely.get_parts(outline)
        ]
        room["middle"] = shapely.get_coordinates(shapely.point_on_surface(outline)).ravel().tolist()
        room |= values.get(room["global_id"], {})
    return {
        "rooms": found,
        "properties": records(model, f"SELECT DISTINCT pset, name {of_rooms} ORDER BY 1, 2"),
    }


def _room(model: sqlite3.Connection, global_id: str) -> Json | None:
    query = f"SELECT *, {ROOM_LABEL} AS label FROM spaces WHERE global_id = ? LIMIT 1"
    for room in records(model, query, [global_id]):
        del room["geom"]
        held = "FROM objects WHERE space_id = ?"
        contents = f"SELECT class, {_OBJECT_LABEL} {held} ORDER BY 1, 2 LIMIT {_MOST_LISTED}"
        return room | {
            "contents": records(model, contents, [global_id]),
            "objects": model.execute(f"SELECT count(*) {held}", [global_id]).fetchone()[0],
            "systems": _systems(model, global_id),
            "properties": _properties(model, global_id),
        }
    return None


def _systems(model: sqlite3.Connection, global_id: str | None) -> list[Json]:
    """The smallest first, since a circuit says more than the whole installation."""
    query = f"""SELECT DISTINCT system_id, {SYSTEM_LABEL} AS label, system_class,
            (SELECT count(*) FROM system_members other WHERE other.system_id = own.system_id) AS members
        FROM system_members own WHERE global_id = ? ORDER BY members"""
    return records(model, query, [global_id])


def _properties(model: sqlite3.Connection, global_id: str | None) -> list[Json]:
    query = "SELECT pset, name, value, unit FROM object_properties WHERE global_id = ?"
    return records(model, query, [global_id])
