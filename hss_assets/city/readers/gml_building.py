"""One CityGML building, of any version: its parts, surfaces and faces at one level of detail."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lxml import etree

from hss_assets.city.readers import model
from hss_assets.city.readers.gml_attributes import add_attribute, read_address
from hss_assets.city.readers.gml_rings import ring_texts
from hss_assets.city.readers.model import NO_SURFACE, Building, Face, Part, Surface
from hss_assets.city.readers.source import BadFile
from hss_assets.city.readers.xml_stream import LOCAL, Element, gml_id

HREF = "{http://www.w3.org/1999/xlink}href"
MAX_DEPTH = 64

_POLYGONS = frozenset(("Polygon", "PolygonPatch", "Triangle", "Rectangle"))
_SOLIDS = frozenset(("Solid", "CompositeSolid", "MultiSolid"))
_NO_AREA = frozenset(("MultiCurve", "CompositeCurve", "Curve", "LineString", "MultiPoint", "Point"))
_SUBFEATURES = frozenset(
    (
        *("consistsOfBuildingPart", "buildingPart", "outerBuildingInstallation", "buildingInstallation"),
        "buildingConstructiveElement",
    )
)
_BOUNDARIES = frozenset(("boundedBy", "boundary"))
_OPENINGS = frozenset(("opening", "fillingSurface", "filling"))
_OPENING_TYPES = {"WindowSurface": "Window", "DoorSurface": "Door"}
_FLAT_TYPES = {"RoofEdge": model.ROOF, "FootPrint": model.GROUND}
_GEOMETRY = re.compile(r"lod(\d)(\w+)")

_IS_FLAT = etree.XPath("boolean(descendant-or-self::*/@srsDimension[. = '2'])")


@cache
def _geometry_property(name: str) -> tuple[float, str] | None:
    """The level and the kind of a property such as `lod2Solid`."""
    match = _GEOMETRY.fullmatch(name)
    return (float(match[1]), match[2]) if match else None


@dataclass(slots=True)
class _Geometry:
    level: float
    kind: str
    holder: Element
    surface: int


@dataclass(slots=True)
class _Walk:
    """What holds for all polygons under one geometry property."""

    part: int
    surface: int
    in_solid: bool
    added: list[Face] = field(default_factory=list)
    shares_faces: bool = False
    visited: set[str] = field(default_factory=set)


class BuildingReader:
    def __init__(self, element: Element, outside: Callable[[str], Element | None]) -> None:
        """`outside` looks up an id that is not within the building."""
        self.element = element
        self.outside = outside
        self.building = Building(gml_id(element))
        self.missing: set[str] = set()
        self._geometries: list[list[_Geometry]] = []
        self._features: set[Element] = {element}
        self._faces_by_id: dict[str, list[Face]] = {}
        self._elements_by_id: dict[str | None, Element] | None = None
        self._is_flat = False

    def read(self, wanted_lod: int) -> Building:
        building = self.building
        self._read_part(self.element, model.BUILDING, None, 0)
        levels = [{geometry.level for geometry in held} for held in self._geometries]
        chosen = model.choose_levels(building.parts, levels, wanted_lod)
        building.lod = model.level_name(building.parts, chosen)
        held = [
            [g for g in all_ if g.level == level]
            for all_, level in zip(self._geometries, chosen, strict=True)
        ]
        # Surfaces go first and parents last, so that a shared polygon goes to whoever says most of it.
        for part, geometries in enumerate(held):
            for geometry in geometries:
                if geometry.surface != NO_SURFACE:
                    self._read_geometry(geometry, _Walk(part, geometry.surface, False))
        for part in reversed(range(len(held))):
            self._read_plain(part, [geometry for geometry in held[part] if geometry.surface == NO_SURFACE])
        return building

    def _read_part(self, element: Element, kind: str, parent: int | None, depth: int) -> None:
        index = len(self.building.parts)
        part = Part(gml_id(element), kind, parent, {})
        self.building.parts.append(part)
        self._geometries.append([])
        self._read_properties(element, part.attributes, index, NO_SURFACE, depth)

    def _read_surface(self, element: Element, name: str, part: int, host: int | None, depth: int) -> None:
        surface = Surface(gml_id(element), _OPENING_TYPES.get(name, name), {}, host)
        self.building.surfaces.append(surface)
        self._read_properties(element, surface.attributes, part, len(self.building.surfaces) - 1, depth)

    def _read_properties(
        self, feature: Element, attributes: dict[str, Any], part: int, surface: int, depth: int
    ) -> None:
        self._limit(feature, depth)
        for child in feature:
            name = LOCAL[child.tag]
            if geometry := _geometry_property(name):
                self._note_geometry(child, *geometry, part, surface)
            elif name in _BOUNDARIES or name in _OPENINGS:
                for member in self._members(child):
                    if (kind := LOCAL[member.tag]) not in ("Envelope", "Null", "Box"):
                        host = surface if name in _OPENINGS and surface != NO_SURFACE else None
                        self._read_surface(member, kind, part, host, depth + 1)
            elif name in _SUBFEATURES:
                for member in self._members(child):
                    if member not in self._features and not _is_indoors(member):
                        self._features.add(member)
                        kind = LOCAL[member.tag]
                        self._read_part(
                            member, model.PART if kind == model.BUILDING else kind, part, depth + 1
                        )
            elif name == "address":
                for member in self._members(child):
                    if (address := read_address(member)) and address not in self.building.addresses:
                        self.building.addresses.append(address)
            else:
                add_attribute(attributes, child, name)

    def _note_geometry(self, holder: Element, level: float, kind: str, part: int, surface: int) -> None:
        if kind == "ImplicitRepresentation":
            self._report("geometry given by a template (ImplicitGeometry) is not read")
        elif kind.startswith(("TerrainIntersection", "MultiCurve", "Point")):
            return
        elif len(holder) or holder.get(HREF):
            self._geometries[part].append(_Geometry(level, kind, holder, surface))

    def _members(self, holder: Element) -> Iterator[Element] | Element:
        if len(holder):
            return holder
        target = self._target(holder.get(HREF))
        return iter(() if target is None else (target,))

    def _read_plain(self, part: int, geometries: list[_Geometry]) -> None:
        """Geometry without semantics refers to the part's surfaces, repeats them or adds to them."""
        if not geometries:
            return
        building = self.building
        described = [face for face in building.faces if self._is_within(face.part, part)]
        for geometry in sorted(geometries, key=lambda g: (g.kind != "Solid", g.kind == "RoofEdge")):
            walk = _Walk(part, NO_SURFACE, geometry.kind == "Solid")
            if geometry.level == 0:
                building.surfaces.append(Surface(None, _FLAT_TYPES.get(geometry.kind, model.GROUND), {}))
                walk.surface = len(building.surfaces) - 1
            self._read_geometry(geometry, walk)
            if walk.added and not walk.shares_faces:
                self._match_copies(walk.added, described, part)
            described += walk.added

    def _match_copies(self, added: list[Face], described: list[Face], part: int) -> None:
        """Faces written out a second time, in place of a reference, must not count twice."""
        by_corners = {_corners(face): face for face in described}
        twins = [by_corners.get(_corners(face)) for face in added] if by_corners else []
        for face, twin in zip(added, twins, strict=False):
            if twin is not None:
                twin.in_solid |= face.in_solid
        is_second = any(face.part == part for face in described)
        for face in added:
            face.is_spare = is_second and face.surface == NO_SURFACE
        copies = {id(face) for face, twin in zip(added, twins, strict=False) if twin is not None}
        if copies:
            self.building.faces[:] = [face for face in self.building.faces if id(face) not in copies]
            added[:] = [face for face in added if id(face) not in copies]

    def _read_geometry(self, geometry: _Geometry, walk: _Walk) -> None:
        self._is_flat = geometry.level == 0 and _IS_FLAT(geometry.holder)
        self._descend(geometry.holder, walk, False, 0)

    def _descend(self, element: Element, walk: _Walk, is_reversed: bool, depth: int) -> None:
        """Walk a property, or an aggregate of any kind, down to its polygons."""
        if not len(element):
            self._follow(element, walk, is_reversed, depth)
            return
        self._limit(element, depth)
        for child in element:
            self._visit(child, walk, is_reversed, depth + 1)

    def _visit(self, element: Element, walk: _Walk, is_reversed: bool, depth: int) -> None:
        name = LOCAL[element.tag]
        if name in _POLYGONS:
            self._add_polygon(element, walk, is_reversed)
        elif name == "interior":
            self._read_cavity(element, walk, is_reversed, depth)
        elif name not in _NO_AREA:
            if name in _SOLIDS:
                walk.in_solid = True
            elif name in ("OrientableSurface", "TexturedSurface"):
                is_reversed ^= element.get("orientation") == "-"
            elif name == "appearance":
                return
            self._descend(element, walk, is_reversed, depth)

    def _read_cavity(self, shell: Element, walk: _Walk, is_reversed: bool, depth: int) -> None:
        self.building.surfaces.append(Surface(None, model.CAVITY, {}))
        inner = _Walk(walk.part, len(self.building.surfaces) - 1, True, visited=walk.visited)
        self._descend(shell, inner, is_reversed, depth)

    def _follow(self, link: Element, walk: _Walk, is_reversed: bool, depth: int) -> None:
        href = link.get(HREF)
        if href is None or href in walk.visited:
            return
        walk.visited.add(href)
        known = self._faces_by_id.get(href[1:])
        if known and known[0].part == walk.part:
            known[0].in_solid |= walk.in_solid
            walk.shares_faces = True
        elif (target := self._target(href)) is not None:
            self._visit(target, walk, is_reversed, depth + 1)

    def _add_polygon(self, polygon: Element, walk: _Walk, is_reversed: bool) -> None:
        name = gml_id(polygon)
        rings = ring_texts(polygon, self._is_flat)
        # Patches have no ids, and some writers give one id to many polygons.
        known = self._faces_by_id.setdefault(name or rings[0], [])
        surface = walk.surface
        for face in known:
            if face.rings == rings and (name or walk.surface in (NO_SURFACE, face.surface)):
                if self._is_within(face.part, walk.part):
                    face.in_solid |= walk.in_solid
                    walk.shares_faces = True
                    return
                surface = face.surface if surface == NO_SURFACE else surface
        face = Face(walk.part, surface, rings, name, polygon.sourceline or 0, walk.in_solid, is_reversed)
        if surface != walk.surface or (walk.visited and not self._contains(polygon, walk.part)):
            # Borrowed from a neighbour, so it is no copy of one of this part's own faces.
            walk.shares_faces = True
        known.append(face)
        walk.added.append(face)
        self.building.faces.append(face)

    def _contains(self, polygon: Element, part: int) -> bool:
        owner = next(polygon.iterancestors("{*}Building", "{*}BuildingPart"), None)
        return owner is not None and gml_id(owner) == self.building.parts[part].id

    def _is_within(self, part: int | None, ancestor: int) -> bool:
        while part is not None and part != ancestor:
            part = self.building.parts[part].parent
        return part is not None

    def _target(self, href: str | None) -> Element | None:
        if href is None:
            return None
        if self._elements_by_id is None:
            self._elements_by_id = {gml_id(element): element for element in self.element.iter()}
        name = href.strip().removeprefix("#")
        target = self._elements_by_id.get(name)
        if target is not None:
            return target
        if "#" in name or "/" in name:
            self._report(f"the reference {href} leaves the file and is not followed")
        elif (target := self.outside(name)) is None:
            self.missing.add(name)
            self._report(f"the reference {href} leads nowhere")
        return target

    def _report(self, issue: str) -> None:
        if issue not in self.building.issues[-20:]:
            self.building.issues.append(issue)

    def _limit(self, element: Element, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BadFile(
                f"line {element.sourceline}: building {self.building.id} is nested over {MAX_DEPTH} levels "
                "deep. Its references probably form a loop."
            )


def _is_indoors(feature: Element) -> bool:
    return feature.findtext("{*}relationToConstruction") == "inside"


def _corners(face: Face) -> frozenset[tuple[str, ...]]:
    numbers = face.rings[0].split()
    return frozenset(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=False))
