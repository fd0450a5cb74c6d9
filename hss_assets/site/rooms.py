"""A model's floor area, as the sum of its rooms."""

from collections import defaultdict
from collections.abc import Collection

from hss_assets.storage.tables.views import Connection

_STOREYS = """
    SELECT group_name, sum(area_m2), count(area_m2) = count(*),
        if(count(DISTINCT source_file) > 1, list(footprint), NULL)
    FROM spaces WHERE parent_id IS NULL AND group_name IN (SELECT unnest(?))
    GROUP BY group_name, building, level"""
_TOUCHING = 0.98


def room_areas(connection: Connection, groups: Collection[str | None]) -> dict[str | None, float]:
    """By group. One with a room of unknown area has none, since the sum of some rooms is no floor area."""
    names = [name for name in groups if name]
    areas: dict[str | None, float] = defaultdict(float)
    unknown = set()
    for group, area, is_known, footprints in (
        connection.execute(_STOREYS, [names]).fetchall() if names else ()
    ):
        if is_known and all(footprints or ()):
            areas[group] += area * (_share_drawn_once(footprints) if footprints else 1)
        else:
            unknown.add(group)
    return {group: area for group, area in areas.items() if group not in unknown}


def _share_drawn_once(footprints: list[str]) -> float:
    """The architect's file and the engineer's may each have the same rooms, under ids of their own."""
    import shapely

    outlines = shapely.make_valid(shapely.from_wkt(footprints))
    share = shapely.union_all(outlines).area / (shapely.area(outlines).sum() or 1)
    return share if 0 < share < _TOUCHING else 1
