"""One CityJSON building: its parts, surfaces and faces at one level of detail."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from hss_assets.city.readers import model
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


class CityObject(msgspec.Struct, gc=False):
    type: str
    attributes: dict[str, Any] | None = None
    geometry: list[Geometry] | None = None
    address: Any = None


_SEMANTICS = msgspec.json.Decoder(Semantics | None)


def read_building(
    name: str, load: Callable[[str], CityObject | None], children: dict[str, list[str]], wanted_lod: int
) -> Building:
    """Raises `ValueError` for what breaks the format's rules."""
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
            held.append(_with_levels(member.geometry or [], wanted_lod, building.issues))
            fresh = [child for child in dict.fromkeys(children.get(key, ())) if child not in seen]
            seen.update(fresh)
            pending += [(child, len(building.parts) - 1) for child in reversed(fresh)]
    chosen = model.choose_levels(building.parts, [{level for level, _ in own} for own in held], wanted_lod)
    building.lod = model.level_name(building.parts, chosen)
    for part, (own, level) in enumerate(zip(held, chosen, strict=True)):
        _read_part(building, part, [geometry for at, geometry in own if at == level], level == 0)
    return building


def _with_levels(geometries: list[Geometry], wanted: int, issues: list[str]) -> list[tuple[float, Geometry]]:
    if any(geometry.type == "GeometryInstance" for geometry in geometries):
        issues.append("geometry given by a template (GeometryInstance) is not read")
    return [
        (float(wanted if geometry.lod in (None, "") else geometry.lod), geometry)
        for geometry in geometries
        if geometry.type in _NESTING and len(geometry.boundaries) > 2
    ]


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
                    issue = "a face's semantic value names no surface"
                    building.issues += [issue] * (issue not in building.issues)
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
        building.surfaces.append(
            Surface(None if name is None else str(name), str(surface["type"]), attributes, host)
        )
    return numbers
