"""All that a building's geometry decides. NaN stands for a value that bad geometry leaves unknown."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from hss_assets.city.features import schema
from hss_assets.city.features.geometry.contacts import Pairs, attached, facing
from hss_assets.city.features.geometry.exposed_pieces import NOBODY, Pieces, cut
from hss_assets.city.features.geometry.heights import heights
from hss_assets.city.features.geometry.installations import without_installations
from hss_assets.city.features.geometry.overlaps import find_overlaps
from hss_assets.city.features.geometry.shells import GROUND, ROOF, WALL, Planes, Shells, dot, taken, unpack
from hss_assets.city.features.geometry.solids import orient
from hss_assets.city.features.geometry.surfaces import as_column, as_lists, cents, surface_rows

FLAGS = {
    "invalid_face": "a face whose ring crosses or touches itself",
    "sliver": "a face with no area to speak of",
    "non_planar": "a face that is not flat",
    "open_solid": "faces that enclose no volume",
    "missing_walls": "walls left out, and so no area of party wall",
    "missing_outer_walls": "walls left out where no neighbour stands, and so no area of wall",
    "tangled_parts": "parts that overlap, and too many faces to cut them apart",
    "no_ground": "no ground face",
    "incomplete": "flaws that the import listed in `issues`",
    "no_height": "heights that their land cannot have, such as a marker for no value",
    "unmeasurable": "coordinates that nothing can be measured from",
}
_STEP_M = 1.0
_REACH_M = 0.4


def measure(buildings: pa.Table, is_own: np.ndarray, scale: np.ndarray) -> pa.Table:
    """A `MEASURED` row for each own building. The others are there as neighbours. Sorted by id."""
    count = len(buildings)
    shells = without_installations(unpack(buildings, scale), count)
    if not (is_own[shells.building] & (shells.kind <= ROOF)).any():
        return blank(int(is_own.sum()), None)
    planes = Planes(shells.polygons)
    is_valid, is_clear = planes.validity()
    enclosure = orient(shells, planes, count)
    is_shell = shells.kind <= GROUND

    def any_face(marked: np.ndarray) -> np.ndarray:
        return np.bincount(shells.building[marked], minlength=count) > 0

    is_ground = (shells.kind == GROUND) & planes.has_plane
    outlines = shapely.from_wkb(buildings["footprint"].to_numpy(zero_copy_only=False))
    outlines[~any_face(is_ground)] = None
    in_metres = (
        outlines if (scale == 1).all() else shapely.transform(outlines, lambda points: points * scale[:2])
    )
    neighbours = attached(in_metres, is_own)
    inner, party = facing(shells, planes, enclosure, is_own, neighbours)
    weights = enclosure.weights * (is_own & ~any_face(~is_clear))[shells.building]
    overlaps = find_overlaps(shells, planes, weights, shapely.area(in_metres))
    signs, volumes = enclosure.signs, enclosure.volumes - overlaps.excess
    # Of two flush faces that look the same way, one is outside.
    is_flush = overlaps.is_found[shells.building[inner[0]]]
    is_flush &= dot(*(planes.normal[faces] * signs[faces, None] for faces in inner)) > 0
    inner = inner[0][~is_flush], inner[1][~is_flush]
    wanted = is_shell & planes.has_plane & is_own[shells.building]
    pieces = cut(
        planes,
        shells.building,
        wanted,
        overlaps.hidden,
        *((a[is_clear[a]], b[is_clear[a]]) for a, b in (inner, party)),
    )
    owner = shells.building[pieces.face]
    areas = np.where(is_clear[pieces.face] & ~np.isnan(overlaps.excess[owner]), cents(pieces.area), np.nan)
    surfaces = surface_rows(buildings, shells, planes, pieces, signs, areas, is_valid, scale)

    bases = np.full(count, np.inf)
    np.minimum.at(bases, shells.building[is_ground], planes.low[is_ground, 2] / scale[2])
    volumes[any_face(~is_clear)] = np.nan
    is_open = is_own & (enclosure.lacks_walls | np.isnan(enclosure.volumes)) & ~any_face(~is_clear)
    is_bare = lacks_outer_walls(shells, planes, in_metres, neighbours, is_open)
    is_alone = enclosure.lacks_walls & (np.bincount(neighbours[0], minlength=count) == 0)
    if is_alone.any():
        vectors = planes.normal[pieces.face] * (signs[pieces.face] * pieces.area)[:, None]
        is_bare |= is_alone & has_hole(owner, vectors, count)
    flags = {
        "invalid_face": any_face(wanted & ~is_valid),
        "sliver": any_face(is_shell & is_clear & (cents(planes.area) == 0)),
        "non_planar": any_face(wanted & ~planes.is_planar),
        "open_solid": np.isnan(volumes) & ~np.isnan(overlaps.excess),
        "missing_walls": enclosure.lacks_walls,
        "missing_outer_walls": is_bare,
        "tangled_parts": np.isnan(overlaps.excess),
        "no_ground": shapely.is_missing(outlines),
        "incomplete": pc.list_value_length(buildings["issues"]).to_numpy() > 0,
    }
    flagged, flag = np.nonzero(np.column_stack(list(flags.values())))
    columns: dict[str, Any] = {
        "is_shown": any_face(wanted & (shells.kind != GROUND)),
        "solid_volume": cents(volumes),
        "flags": as_lists(pa.array(list(flags)).take(flag), flagged, count),
        "surfaces": as_lists(surfaces, owner, count),
        **_totals(shells.kind[pieces.face], pieces, areas, owner, count),
        **heights(buildings, shells, planes, pieces, areas),
        **_outline(outlines, bases),
        **_neighbours(buildings["object_id"].combine_chunks(), neighbours, flags["no_ground"]),
    }
    columns["footprint_area"][flags["no_ground"]] = np.nan
    columns["area_party_wall"][enclosure.lacks_walls] = np.nan
    columns["area_total_wall"][is_bare] = np.nan
    for end in ("min", "max"):
        columns[f"{end}_volume"] = cents(columns[f"{end}_height"] * columns["footprint_area"])
    arrays = [as_column(columns[field.name], field.type) for field in schema.MEASURED]
    return pa.Table.from_arrays(arrays, schema=schema.MEASURED).filter(is_own)


def blank(count: int, flag: str | None) -> pa.Table:
    """Rows with no value. They are shown only if a flag says why."""
    row = {"is_shown": bool(flag), "flags": [flag] if flag else [], "solids": [], "surfaces": []}
    return pa.Table.from_pylist([row] * count, schema.MEASURED)


def _totals(
    kind: np.ndarray, pieces: Pieces, areas: np.ndarray, owner: np.ndarray, count: int
) -> dict[str, np.ndarray]:
    def total(chosen: np.ndarray) -> np.ndarray:
        return cents(np.bincount(owner[chosen], areas[chosen], count))

    is_shared = pieces.neighbour != NOBODY
    kinds = {"roof": kind == ROOF, "wall": (kind == WALL) & ~is_shared, "floor": kind == GROUND}
    counts = {name: np.bincount(owner[chosen], minlength=count) for name, chosen in kinds.items()}
    return {
        "footprint_area": total(kinds["floor"]),
        "area_total_roof": total(kinds["roof"]),
        "area_total_wall": total(kinds["wall"]),
        "area_party_wall": total(is_shared),
        "roof_complexity": np.where(counts["roof"] == 0, 2, np.digitize(counts["roof"], (2, 5))),
        **{f"surface_count_{name}": values for name, values in counts.items()},
    }


def _outline(outlines: np.ndarray, bases: np.ndarray) -> dict[str, Any]:
    polygons, owner = shapely.get_parts(outlines, return_index=True)
    corners = shapely.get_num_coordinates(polygons) - 1 - shapely.get_num_interior_rings(polygons)
    corners = np.bincount(owner, corners, len(outlines))
    raised = shapely.force_3d(outlines, np.where(np.isfinite(bases), bases, 0))
    return {
        "footprint_complexity": np.where(corners > 0, np.digitize(corners, (5, 11)), np.nan),
        "building_footprint_geom": pa.array(shapely.to_wkb(raised, flavor="iso"), pa.binary()),
        "building_centroid_geom": pa.array(shapely.to_wkb(shapely.centroid(outlines)), pa.binary()),
    }


def _neighbours(ids: pa.Array, pairs: Pairs, is_unknown: np.ndarray) -> dict[str, Any]:
    order = np.lexsort(pairs[::-1])
    counts = np.bincount(pairs[0], minlength=len(ids))
    lists = as_lists(ids.take(pairs[1][order]), pairs[0][order], len(ids))
    return {
        "has_attached_neighbour": pa.array(counts > 0, mask=is_unknown),
        "attached_neighbour_id": lists.take(pa.array(np.arange(len(ids)), mask=is_unknown)),
        "total_attached_neighbour": pa.array(counts, mask=is_unknown),
        "attached_neighbour_class": pa.array(np.minimum(counts, 2), mask=is_unknown),
    }


def lacks_outer_walls(
    shells: Shells, planes: Planes, outlines: np.ndarray, neighbours: Pairs, is_open: np.ndarray
) -> np.ndarray:
    """For each building, whether a stretch of its outline has neither a wall nor a neighbour as high.

    `outlines` are in metres. A canopy has no wall at all, and lacks none.
    """
    count = len(outlines)
    walls = np.flatnonzero((shells.kind == WALL) & is_open[shells.building])
    tried = np.unique(shells.building[walls])
    if not len(tried):
        return np.zeros(count, bool)
    lines = shapely.segmentize(shapely.boundary(outlines[tried]), _STEP_M)
    rings, outline = shapely.get_parts(lines, return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    is_edge = ring[1:] == ring[:-1]
    points = shapely.points((corners[1:] + corners[:-1])[is_edge] / 2)
    owner = tried[outline[ring[1:][is_edge]]]

    traces = shapely.linestrings(
        taken(planes.polygons, walls).points[:, :2],
        indices=np.repeat(np.arange(len(walls)), planes.sizes[walls]),
    )
    is_bare = np.ones(len(points), bool)
    point, wall = shapely.STRtree(traces).query(points, "dwithin", _REACH_M)
    is_bare[point[owner[point] == shells.building[walls[wall]]]] = False

    tops, eaves, roofs = np.full(count, -np.inf), np.full(count, np.inf), shells.kind == ROOF
    np.maximum.at(tops, shells.building, planes.high[:, 2])
    np.minimum.at(eaves, shells.building[roofs], planes.low[roofs, 2])
    one, other = neighbours
    is_high = tops[other] >= np.minimum(eaves, tops)[one] - _REACH_M
    bare = np.flatnonzero(is_bare)
    point, beside = shapely.STRtree(outlines).query(points[bare], "dwithin", _REACH_M)
    is_bare[bare[point[np.isin(owner[bare[point]] * count + beside, (one * count + other)[is_high])]]] = False
    return np.bincount(owner[is_bare], minlength=count) > 0


def has_hole(owner: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Of a closed surface, the outward areas cancel out. `vectors` are those of the exposed pieces."""
    east, north = (np.bincount(owner, vectors[:, axis], count) for axis in range(2))
    return np.hypot(east, north) > _STEP_M**2
