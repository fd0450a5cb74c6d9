"""A model's floor area, as the sum of its rooms."""

from collections.abc import Collection

from hss_assets.storage.tables.views import Connection

# A room with no outline may be a copy of one that another file has on its level.
_FLOOR_AREAS = """
    WITH levels AS (
        SELECT group_name, sum(area_m2) AS area_m2, count(area_m2) = count(*)
            AND (count(DISTINCT source_file) = 1 OR count(footprint) = count(*)) AS is_known
        FROM spaces WHERE is_room AND parent_id IS NULL AND group_name IN (SELECT unnest(?))
        GROUP BY group_name, building, level
    )
    SELECT group_name, sum(area_m2) FROM levels GROUP BY group_name HAVING bool_and(is_known)"""


def room_areas(connection: Connection, groups: Collection[str | None]) -> dict[str | None, float]:
    """By group. One with a room of unknown area has none, since the sum of some rooms is no floor area."""
    names = [name for name in groups if name]
    return dict(connection.execute(_FLOOR_AREAS, [names]).fetchall()) if names else {}
