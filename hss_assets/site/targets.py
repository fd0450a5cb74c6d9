"""Finds buildings and elements in the other flows' views, by id or by position."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from hss_assets.storage.tables.views import Connection

LonLat = tuple[float, float]

_AS_TYPED = r"regexp_replace(lower(nfc_normalize({})), '[\s\pZ_-]+', ' ', 'g')"
_CITY = "SELECT object_id AS id, country, NULL FROM buildings"
_GROUPS = "SELECT DISTINCT group_name AS id, NULL, group_name FROM elements"
_ELEMENTS = "SELECT global_id AS id, NULL, group_name, feature_id FROM elements"
_BY_FORMER_ID = """
    SELECT alias, global_id, NULL, group_name, feature_id
    FROM elements JOIN global_id_aliases USING (group_name, global_id)
    WHERE alias IN (SELECT unnest(?)) ORDER BY ALL
"""
_FLOORS_AND_ROOFS = """
    SELECT group_name, footprint FROM elements
    WHERE (class LIKE 'IfcSlab%' OR class = 'IfcRoof') AND footprint IS NOT NULL
"""


@dataclass(frozen=True)
class Target:
    target_id: str
    country: str | None = None
    group_name: str | None = None
    feature_id: int | None = None
    building: str | None = field(default=None, compare=False)
    """Its id in the list of buildings, if that is how it was found."""


def find_buildings(connection: Connection, ids: Collection[str]) -> dict[str, list[Target]]:
    """A city model's building of that id; failing that, the group of that name.

    Failing both, letter case and the choice between spaces, `-` and `_` are disregarded.
    """
    found: dict[str, list[Target]] = {}
    for form in ("{}", _AS_TYPED):
        for things in (_CITY, _GROUPS):
            found |= _find(connection, things, set(ids) - found.keys(), form)
    return found


def find_elements(connection: Connection, ids: Collection[str]) -> dict[str, list[Target]]:
    """A GlobalId has several where a model is in several groups. In another letter case it is another id."""
    found = _find(connection, _ELEMENTS, ids, "{}")
    # An element that an exporter has given a new GlobalId is still the one that was meant.
    unknown = list(set(ids) - found.keys())
    for alias, *fields in connection.execute(_BY_FORMER_ID, [unknown]).fetchall() if unknown else ():
        found.setdefault(alias, []).append(Target(*fields))
    return found


def buildings_at(connection: Connection, places: Sequence[LonLat]) -> dict[LonLat, Target]:
    """The city building that each place is in; failing that, the group with a floor or a roof there."""
    housed = _in_city(connection, places)
    return housed | _in_models(connection, [place for place in places if place not in housed])


def _in_city(connection: Connection, places: Sequence[LonLat]) -> dict[LonLat, Target]:
    """Where footprints overlap, it is the smallest."""
    if not places:
        return {}
    import pyarrow as pa
    import shapely

    from hss_assets.geo.transformations import transformer

    longitudes, latitudes = zip(*places, strict=True)
    found = []
    for (srid,) in connection.sql("SELECT DISTINCT srid FROM buildings").fetchall():
        x, y = transformer(4326, srid).transform(longitudes, latitudes)
        connection.register("_places", pa.table({"place": range(len(places)), "x": x, "y": y}))
        candidates = connection.execute(
            "SELECT place, x, y, object_id, country, ST_AsWKB(footprint) FROM buildings JOIN _places "
            "ON x BETWEEN xmin AND xmax AND y BETWEEN ymin AND ymax WHERE srid = ? AND footprint IS NOT NULL",
            [srid],
        ).fetchall()
        for place, east, north, object_id, country, wkb in candidates:
            footprint = shapely.from_wkb(wkb)
            if shapely.intersects_xy(footprint, east, north):
                found.append((footprint.area, object_id, country, places[place]))
    return {place: Target(object_id, country) for _, object_id, country, place in sorted(found, reverse=True)}


def _in_models(connection: Connection, places: Sequence[LonLat]) -> dict[LonLat, Target]:
    """Where groups overlap, it is the first by name."""
    # Groups whose position is unknown are drawn at 0, 0, which is also what people type for no position.
    places = [place for place in places if max(map(abs, place)) >= 1]
    rows = connection.sql(_FLOORS_AND_ROOFS).fetchall() if places else []
    if not rows:
        return {}
    import shapely

    groups, outlines = zip(*rows, strict=True)
    pairs = shapely.STRtree(shapely.from_wkt(outlines)).query(shapely.points(places), "intersects")
    found = sorted(((groups[row], places[place]) for place, row in pairs.T), reverse=True)
    return {place: Target(group, group_name=group) for group, place in found}


def _find(connection: Connection, things: str, ids: Collection[str], form: str) -> dict[str, list[Target]]:
    """`things` selects a `Target`'s fields, and `form` is the SQL that both ids go through."""
    query = f"""
        SELECT DISTINCT * FROM (SELECT unnest(?) AS wanted)
        JOIN ({things}) ON {form.format("wanted")} = {form.format("id")} ORDER BY ALL"""
    found = defaultdict(list)
    for wanted, *fields in connection.execute(query, [list(ids)]).fetchall() if ids else ():
        found[wanted].append(Target(*fields))
    return dict(found)
