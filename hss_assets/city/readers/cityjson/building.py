"""One CityJSON building: its parts, surfaces and faces at one level of detail."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from hss_assets.city.readers import model, templates
from hss_assets.city.readers.addresses import plain_address
from hss_assets.city.readers.model import NO_SURFACE, Building, Face, Part, Surface

MEMBER_TYPES = frozenset((*model.VOLUMES, "BuildingInstallation", "BuildingConstructiveElement"))

_Polygons = list[list[list[int]]]
_NESTING: dict[str, tuple[int, msgspec.json.Decoder[Any]]] = {
    "MultiSurface": (0, msgspec.json.Decoder(_Polygons)),
    "CompositeSurface": (0, msgspec.json.Decoder(_Polygons)),
    "Solid": (1, msgspec.json.Decoder(list[_Polygons])),
    "MultiSolid": (2, msgspec.json.Decoder(list[list[_Polygons]])),
    "CompositeSolid": (2, msgspec.json.Decoder(list[list[_Polygons]])),
}
_SURFACE_KINDS = (
    "Wall",
    "Roof",
    "Ground",
    "Closure",
    "OuterCeiling",
    "OuterFloor",
    "InteriorWall",
    "Ceiling",
    "Floor",
)
_SURFACE_TYPES = {
    **{f"{kind}{end}".lower(): f"{kind}Surface" for kind in _SURFACE_KINDS for end in ("", "Surface")},
    **{f"{kind}{end}".lower(): kind for kind in ("Window", "Door") for end in ("", "Surface")},
}
_INSTANCE = "GeometryInstance"
_LINKS = frozenset(("type", "parent", "children"))


class Semantics(msgspec.Struct, gc=False):
    surfaces: list[dict[str, Any] | None] | None = None
    values: list[Any] | None = None


class Geometry(msgspec.Struct, gc=False):
    """Its bulk stays undecoded until its level of detail is chosen."""

    type: str
    lod: str | float | None = None
    boundaries: msgspec.Raw = msgspec.Raw(b"[]")
    semantics: msgspec.Raw = msgspec.Raw(b"null")
    template: int | None = None
    matrix: tuple[float, ...] | None = msgspec.field(name="transformationMatrix", default=None)


class CityObject(msgspec.Struct, gc=False):
    type: str
    attributes: dict[str, Any] | None = None
    geometry: list[Geometry] | None = None
    address: Any = None


_SEMANTICS = msgspec.json.Decoder(Semantics | None)
_ANCHOR = msgspec.json.Decoder(tuple[int])


def read_building(
    name: str,
    load: Callable[[str], CityObject | None],
    children: dict[str, list[str]],
    shapes: Sequence[Geometry],
    wanted_lod: int,
) -> Building:
    """`shapes` are the file's templates. Raises `ValueError` for what breaks the format's rules."""
    building = Building(name)
    held: list[list[tuple[float, Geometry]]] = []
    pending: list[tuple[str, int | None]] = [(name, None)]
    seen = {name}
    while pending:
        key, parent = pending.pop()
        member = load(key)
        if member is None:
            building.issues.append(f"its child {key} is not in the file")
        elif member.type in MEMBER_TYPES:
            kind = member.type if member.type not in model.VOLUMES else model.PART
            building.parts.append(
                Part(key, model.BUILDING if parent is None else kind, parent, member.attributes or {})
            )
            building.addresses += [a for a in _addresses(member.address) if a not in building.addresses]
            held.append(_with_levels(member.geometry or [], shapes, wanted_lod))
            fresh = [child for child in dict.fromkeys(children.get(key, ())) if child not in seen]
            seen.update(fresh)
            pending += [(child, len(building.parts) - 1) for child in reversed(fresh)]
    levels = [{level for level, _ in own} for own in held]
    chosen, building.lod = model.choose_levels(building.parts, levels, wanted_lod)
    for part, (own, level) in enumerate(zip(held, chosen, strict=True)):
        geometries = [geometry for at, geometry in own if at == level]
        if drawn := [geometry for geometry in geometries if geometry.type != _INSTANCE]:
            _read_part(building, part, drawn, level == 0)
        else:
            for instance in geometries:
                _read_instance(building, part, instance, _shape_of(instance, shapes), level == 0)
    return building


def _with_levels(
    geometries: list[Geometry], shapes: Sequence[Geometry], wanted: int
) -> list[tuple[float, Geometry]]:
    return [
        (float(wanted if shape.lod in (None, "") else shape.lod), geometry)
        for geometry in geometries
        if (shape := _shape_of(geometry, shapes)).type in _NESTING and len(shape.boundaries) > 2
    ]


def _shape_of(geometry: Geometry, shapes: Sequence[Geometry]) -> Geometry:
    if geometry.type != _INSTANCE:
        return geometry
    if geometry.template is None or not 0 <= geometry.template < len(shapes):
        raise ValueError(f"it uses template {geometry.template}, and there are {len(shapes)}")
    return shapes[geometry.template]


def _read_instance(
    building: Building, part: int, instance: Geometry, shape: Geometry, is_footprint: bool
) -> None:
    matrix = instance.matrix or templates.IDENTITY
    if len(matrix) != 16:
        raise ValueError("its transformationMatrix must have 16 numbers")
    placement, is_mirrored = (*_ANCHOR.decode(instance.boundaries), matrix), templates.is_mirroring(matrix)
    for face in _faces(building, part, shape, is_footprint):
        face.placement, face.is_reversed = placement, is_mirrored
        building.faces.append(face)
    templates.limit_faces(building)


def _addresses(given: Any) -> list[dict[str, Any]]:
    listed = [entry for entry in (given if isinstance(given, list) else [given]) if isinstance(entry, dict)]
    return [
        found for entry in listed if (found := plain_address(f for f in entry.items() if f[0] != "location"))
    ]


def _read_part(building: Building, part: int, geometries: list[Geometry], is_footprint: bool) -> None:
    """Solids and loose surfaces at one level describe the same thing; the one with semantics leads."""
    solids: list[Face] = []
    loose: list[Face] = []
    for geometry in geometries:
        (solids if _NESTING[geometry.type][0] else loose).extend(
            _faces(building, part, geometry, is_footprint)
        )
    if not (solids and loose):
        building.faces += solids or loose
        return
    first, second = (
        (loose, solids) if _has_semantics(loose) and not _has_semantics(solids) else (solids, loose)
    )
    by_corners = {frozenset(face.rings[0]): face for face in first}
    building.faces += first
    for face in second:
        if twin := by_corners.get(frozenset(face.rings[0])):
            twin.in_solid |= face.in_solid
        else:
            face.is_spare = True
            building.faces.append(face)


def _has_semantics(faces: list[Face]) -> bool:
    return any(face.surface != NO_SURFACE for face in faces)


def _faces(building: Building, part: int, geometry: Geometry, is_footprint: bool) -> Iterator[Face]:
    nesting, decoder = _NESTING[geometry.type]
    semantics = _SEMANTICS.decode(geometry.semantics) or Semantics()
    numbers = _add_surfaces(building, semantics.surfaces or [])
    boundaries, values = decoder.decode(geometry.boundaries), semantics.values
    if nesting == 1 and any(isinstance(value, int) for value in values or ()):
        # Some writers leave out the level of the shell, which is harmless where there is one.
        values = [values] if len(boundaries) == 1 else values
    for _ in range(2 - nesting):
        boundaries, values = [boundaries], [values]
    for solid, solid_values in _paired(boundaries, values):
        for position, (shell, shell_values) in enumerate(_paired(solid, solid_values)):
            default = NO_SURFACE
            if position or is_footprint:
                building.surfaces.append(Surface(None, model.CAVITY if position else model.GROUND, {}))
                default = len(building.surfaces) - 1
            for rings, value in _paired(shell, shell_values):
                if value is not None and (not isinstance(value, int) or value not in numbers):
                    building.note("a face's semantic value names no surface")
                    value = None
                yield Face(
                    part, default if value is None else numbers[value], rings or [[]], in_solid=nesting > 0
                )


def _paired(items: list[Any], values: Any) -> Iterator[tuple[Any, Any]]:
    """Null may stand for the values of a whole shell or solid."""
    if values is not None and not isinstance(values, list):
        raise ValueError("its semantic values are not nested like its boundaries")
    return zip(items, [*(values or ()), *[None] * len(items)], strict=False)


def _add_surfaces(building: Building, surfaces: list[dict[str, Any] | None]) -> dict[int, int]:
    """Add a geometry's semantic surfaces, and map their numbers to the building's."""
    typed = {index: surface for index, surface in enumerate(surfaces) if surface and surface.get("type")}
    numbers = {index: len(building.surfaces) + position for position, index in enumerate(typed)}
    hosts = {child: index for index, surface in typed.items() for child in surface.get("children") or ()}
    for index, surface in typed.items():
        attributes = {key: value for key, value in surface.items() if key not in _LINKS}
        name = attributes.pop("id", None)
        host = numbers.get(surface.get("parent", hosts.get(index, -1)))
        kind = _surface_type(building, str(surface["type"]))
        building.surfaces.append(Surface(None if name is None else str(name), kind, attributes, host))
    return numbers


def _surface_type(building: Building, given: str) -> str:
    """A wall under another name would count as nothing, so that is mended or noted."""
    if known := _SURFACE_TYPES.get(given.strip().lower()):
        return known
    if not given.startswith("+"):
        building.note(
            f'"{given[:40]}" is no type of surface in CityJSON, so its faces are no wall, roof or ground'
        )
    return given
