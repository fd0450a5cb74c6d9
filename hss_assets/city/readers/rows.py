"""A batch of buildings, as a reader gives them, turned into stored rows."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise, starmap
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import shapely

from hss_assets.city import schema
from hss_assets.city.readers import model
from hss_assets.city.readers.faces import Polygons, classify, clean, footprints, owners_of
from hss_assets.city.readers.model import LAND_M, NO_SURFACE, Building, Face
from hss_assets.city.readers.reproject import metres_per_unit, transformer
from hss_assets.geo.terrain.lowland import deepest_ground_m, lowland_m
from hss_assets.tiles.arrays import starts_of

_INFERRED = np.array([model.WALL, model.ROOF, model.GROUND, model.CEILING], object)
_encode = msgspec.json.Encoder(order="deterministic").encode
_DROP_M = 15
"""No base lies this far under all of its neighbours'."""
_NEAR_M = 200
_TOWER_M = 50


@dataclass(frozen=True)
class _Faces:
    """Each array has one value for each face."""

    polygons: Polygons
    given: list[Face]
    building: np.ndarray
    part: np.ndarray
    """Counted through the whole batch, as is `surface`."""
    surface: np.ndarray
    type: np.ndarray

    def only(self, keep: np.ndarray, polygons: Polygons | None = None) -> "_Faces":
        if keep.all():
            return replace(self, polygons=polygons or self.polygons)
        given = list(compress(self.given, keep.tolist()))
        arrays = self.building[keep], self.part[keep], self.surface[keep], self.type[keep]
        return _Faces(polygons or self.polygons.only(keep), given, *arrays)


def to_rows(
    buildings: Sequence[Building], points: np.ndarray, ring_sizes: np.ndarray, srid: int
) -> pa.RecordBatch:
    """`points` are in the system `srid`. What is dropped is noted in each building's `issues`."""
    parts = [part for building in buildings for part in building.parts]
    is_volume = np.array([part.type in model.VOLUMES for part in parts])
    faces = _cleaned(buildings, _gathered(buildings, points, ring_sizes))
    faces = _typed(faces, is_volume, np.array([part.type for part in parts], object), srid)

    face_offsets = starts_of(np.bincount(faces.building, minlength=len(buildings)))
    point_offsets = faces.polygons.face_starts[face_offsets]
    for index in np.flatnonzero(np.diff(face_offsets) == 0).tolist():
        buildings[index].issues.append("it has no geometry")
    bounds = _bounds(faces.polygons.points, point_offsets)
    is_marked = has_marker(bounds, srid)
    bounds["zmin"][is_marked] = bounds["zmax"][is_marked] = np.nan
    for index in np.flatnonzero(is_marked).tolist():
        buildings[index].issues.append(model.NO_HEIGHT)
    outlined = faces.only(_outlining(faces, is_volume))
    outlines = footprints(outlined.polygons, outlined.building, len(buildings))
    face_rows, face_texts = _face_rows(buildings, faces)
    part_rows = [
        (p.id, p.type, p.parent, _json(p.attributes) if p.parent is not None else None) for p in parts
    ]
    part_offsets = starts_of(np.array([len(building.parts) for building in buildings]))
    attributes = [_encode(building.parts[0].attributes) for building in buildings]
    addresses = [_encode(building.addresses) for building in buildings]

    digests = []
    sizes = faces.polygons.ring_sizes.astype("<i8")
    ring_offsets = faces.polygons.face_offsets[face_offsets]
    spans = zip(*map(_slices, (point_offsets, ring_offsets, face_offsets, part_offsets)), strict=True)
    for index, (own_points, own_rings, own_faces, own_parts) in enumerate(spans):
        building = buildings[index]
        digest = hashlib.sha256(faces.polygons.points[own_points].tobytes() + sizes[own_rings].tobytes())
        digest.update(_encode([building.lod, building.issues, part_rows[own_parts], face_texts[own_faces]]))
        digest.update(attributes[index] + addresses[index])
        digests.append(digest.hexdigest()[:32])

    columns = {
        "object_id": [b.id or f"hss-{digest[:20]}" for b, digest in zip(buildings, digests, strict=True)],
        "digest": digests,
        "geometry_lod": [building.lod for building in buildings],
        **{name: pa.array(values, mask=np.isnan(values)) for name, values in bounds.items()},
        "footprint": shapely.to_wkb(outlines),
        "attributes": attributes,
        "addresses": addresses,
        "issues": [building.issues for building in buildings],
        "parts": _lists(part_offsets, pa.array(part_rows, schema.PART)),
        "faces": _lists(face_offsets, face_rows),
    }
    return pa.RecordBatch.from_pydict(columns, schema.PARSED)


def _gathered(buildings: Sequence[Building], points: np.ndarray, ring_sizes: np.ndarray) -> _Faces:
    given = [face for building in buildings for face in building.faces]
    owner = owners_of(np.array([len(building.faces) for building in buildings]))
    first_part = starts_of(np.array([len(building.parts) for building in buildings]))
    first_surface = starts_of(np.array([len(building.surfaces) for building in buildings]))
    surface = np.array([face.surface for face in given], np.int64)
    surface = np.where(surface == NO_SURFACE, NO_SURFACE, surface + first_surface[owner])
    types = np.array([*(surface.type for building in buildings for surface in building.surfaces), ""], object)
    polygons = Polygons(points, ring_sizes, np.array([len(face.rings) for face in given], np.int64))
    part = np.array([face.part for face in given], np.int64) + first_part[owner]
    return _Faces(polygons, given, owner, part, surface, types[surface])


def _cleaned(buildings: Sequence[Building], faces: _Faces) -> _Faces:
    turned = faces.polygons.turned(np.array([face.is_reversed for face in faces.given], bool))
    polygons, remains, bad_rings = clean(turned)
    dropped = np.bincount(faces.building, bad_rings, len(buildings)).astype(int)
    for index in np.flatnonzero(dropped).tolist():
        rings = "1 ring was" if dropped[index] == 1 else f"{dropped[index]} rings were"
        buildings[index].issues.append(f"{rings} dropped for want of three distinct, complete points")
    return faces.only(remains, polygons)


def _typed(faces: _Faces, is_volume: np.ndarray, part_types: np.ndarray, srid: int) -> _Faces:
    """Give faces without semantics a type, and keep spare ones only where theirs is missing."""
    is_plain = faces.surface == NO_SURFACE
    faces.type[is_plain] = part_types[faces.part[is_plain]]
    is_open = is_plain & is_volume[faces.part]
    is_spare = np.array([face.is_spare for face in faces.given], bool)
    if is_open.any():
        description = faces.part * 2 + is_spare
        is_needed = np.isin(description, description[is_open])
        polygons = faces.polygons.only(is_needed)
        kinds = classify(polygons, description[is_needed], metres_per_unit(srid, polygons.points[0, 1]))
        faces.type[is_open] = _INFERRED[kinds[is_open[is_needed]]]
    if not is_spare.any():
        return faces
    keep = ~is_spare
    for kind in set(faces.type[is_spare]):
        is_kind = faces.type == kind
        if kind in model.SHELL_TYPES or not is_plain[is_kind & is_spare].any():
            keep |= is_kind & ~np.isin(faces.part, faces.part[is_kind & ~is_spare])
    return faces.only(keep)


def _outlining(faces: _Faces, is_volume: np.ndarray) -> np.ndarray:
    """The ground faces; in a building that has none, the roofs."""
    is_ground = (faces.type == model.GROUND) & is_volume[faces.part]
    return is_ground | ((faces.type == model.ROOF) & ~np.isin(faces.building, faces.building[is_ground]))


def _face_rows(buildings: Sequence[Building], faces: _Faces) -> tuple[pa.StructArray, list[tuple[Any, ...]]]:
    """The faces as Arrow, and their values besides the points as plain tuples."""
    surfaces = [(s.id, s.host, _json(s.attributes)) for building in buildings for s in building.surfaces]
    surfaces.append((None, None, None))
    values = []
    for face, kind, number in zip(faces.given, faces.type.tolist(), faces.surface.tolist(), strict=True):
        name, host, attributes = surfaces[number]
        is_plain = number == NO_SURFACE
        surface = None if is_plain else face.surface
        values.append((face.part, kind, is_plain, face.in_solid, surface, host, name or face.id, attributes))
    polygons = faces.polygons
    rings = _lists(
        polygons.face_offsets, _lists(polygons.ring_offsets * 3, pa.array(polygons.points.ravel()))
    )
    fields = list(schema.FACE)
    plain = pa.array(values, pa.struct(fields[:-1]))
    return pa.StructArray.from_arrays([*plain.flatten(), rings], fields=fields), values


def _bounds(points: np.ndarray, offsets: np.ndarray) -> dict[str, np.ndarray]:
    is_empty = np.diff(offsets) == 0
    columns: dict[str, np.ndarray] = {}
    for end, extreme in (("min", np.minimum), ("max", np.maximum)):
        values = np.full((len(is_empty), 3), np.nan)
        values[~is_empty] = extreme.reduceat(points, offsets[:-1][~is_empty])
        columns |= {f"{axis}{end}": values[:, i] for i, axis in enumerate("xyz")}
    return columns


def _slices(offsets: np.ndarray) -> Iterator[slice]:
    return starmap(slice, pairwise(offsets.tolist()))


def _lists(offsets: np.ndarray, values: pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def _json(attributes: dict[str, Any]) -> bytes | None:
    return _encode(attributes) if attributes else None


def has_marker(bounds: dict[str, np.ndarray], srid: int) -> np.ndarray:
    """A height that no land has, or a base far under the ground with a roof above it."""
    x, y = ((bounds[f"{axis}min"] + bounds[f"{axis}max"]) / 2 for axis in "xy")
    is_placed = np.isfinite(x) & np.isfinite(y)
    metres = metres_per_unit(srid, float(np.median(y[is_placed])) if is_placed.any() else 0)
    base, top = bounds["zmin"] * metres[2], bounds["zmax"] * metres[2]
    found = (base < LAND_M[0]) | (top > LAND_M[1])
    is_usable = is_placed & np.isfinite(base) & ~found
    looks_set = (base <= -9) | ((base <= 0) & (base == base.round()))
    is_suspect = is_usable & looks_set & (top > base + _DROP_M)
    if not is_suspect.any():
        return found
    suspects, others = np.flatnonzero(is_suspect), np.flatnonzero(is_usable & ~is_suspect)
    places = shapely.points(x * metres[0], y * metres[1])
    suspect, other = shapely.STRtree(places[others]).query(places[suspects], "dwithin", _NEAR_M)
    ground = np.full(len(suspects), np.nan)
    np.fmin.at(ground, suspect, base[others[other]])

    base, top, lowest = base[suspects], top[suspects], base[others].min(initial=np.inf)
    found[suspects] = (base + _DROP_M < ground) & (ground < top)
    # Where others stand as low, all count from a local zero, and this one is a tower.
    is_lone = np.isnan(ground) & (base + _DROP_M < lowest) & (top > base + _TOWER_M)
    if is_lone.any():
        land = lowland_m(*transformer(srid, 4326).transform(x[suspects], y[suspects]))
        is_above = top > np.minimum(land * 2 / 3, land - _DROP_M)
        found[suspects] |= is_lone & (base < deepest_ground_m(land)) & is_above
    return found
