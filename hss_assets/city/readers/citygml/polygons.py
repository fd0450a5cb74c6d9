"""The polygons of one CityGML building, each once, however often the file refers to it or repeats it."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import msgspec

from hss_assets.city.readers import model
from hss_assets.city.readers.citygml.rings import ring_texts
from hss_assets.city.readers.model import NO_SURFACE, Building, Face, Surface
from hss_assets.city.readers.source import BadFile
from hss_assets.city.readers.xml_stream import HREF, LOCAL, Element, gml_id, gml_tags

MAX_DEPTH = 64

FLAT_TYPES = {"RoofEdge": model.ROOF, "FootPrint": model.GROUND}

_MULTI_SURFACE, _POLYGON = gml_tags("MultiSurface"), gml_tags("Polygon")
_POLYGONS = frozenset(("Polygon", "PolygonPatch", "Triangle", "Rectangle"))
_SOLIDS = frozenset(("Solid", "CompositeSolid", "MultiSolid"))
_WRAPPERS = frozenset(("MultiSurface", "CompositeSurface", "surfaceMember", "exterior", "Shell"))
_NO_AREA = frozenset(
    ("MultiCurve", "CompositeCurve", "Curve", "LineString", "MultiPoint", "Point", "appearance")
)


class Geometry(msgspec.Struct, gc=False):
    """A property such as `lod2Solid`, of a part or of one of its surfaces."""

    level: float
    kind: str
    holder: Element
    surface: int


class _Walk(msgspec.Struct, gc=False):
    """What holds for all polygons under one geometry property."""

    part: int
    surface: int
    is_flat: bool
    in_solid: bool = False
    shares_faces: bool = False
    visited: set[str] = msgspec.field(default_factory=set)
    members: list[Element] | None = None
    """The solids so far of a composite."""
    users: dict[Element, int] | None = None
    """For each of its polygons, the number of the first solid that has it; 0 once a second has it too."""


def too_deep(building: Building, element: Element) -> BadFile:
    return BadFile(
        f"line {element.sourceline}: building {building.id} is nested over {MAX_DEPTH} levels deep, "
        "counting its references. Export it with flatter geometry."
    )


class FaceCollector:
    def __init__(self, building: Building, target: Callable[[str], Element | None]) -> None:
        self.building = building
        self.target = target
        self._by_href: dict[str, Face] = {}
        self._by_element: dict[Element, list[Face]] = {}

    def collect(self, geometries: Sequence[Sequence[Geometry]]) -> None:
        """From each part's geometries. Surfaces go first and parents last, as they say most and least."""
        faces = self.building.faces
        described: list[list[Face]] = []
        plain: list[dict[str, list[Geometry]]] = []
        for part, own in enumerate(geometries):
            start = len(faces)
            plain.append(self._add_described(part, own))
            described.append(faces[start:])
        for part in reversed(range(len(geometries))):
            for kind in sorted(plain[part], key=_precedence):
                described[part] += self._add_plain(part, plain[part][kind], described[part])
            if (parent := self.building.parts[part].parent) is not None:
                described[parent] += described[part]

    def _add_described(self, part: int, geometries: Sequence[Geometry]) -> dict[str, list[Geometry]]:
        """Add the faces of a part's surfaces, and return its other geometries by their kind."""
        plain: dict[str, list[Geometry]] = {}
        for geometry in geometries:
            holder, surface, is_flat = geometry.holder, geometry.surface, geometry.level == 0.0
            if surface == NO_SURFACE:
                plain.setdefault(geometry.kind, []).append(geometry)
            # Nearly every surface is one polygon that nothing has referred to yet, and needs no walk.
            elif (
                len(holder) == 1
                and len(aggregate := holder[0]) == 1
                and len(member := aggregate[0]) == 1
                and aggregate.tag in _MULTI_SURFACE
                and (polygon := member[0]).tag in _POLYGON
                and polygon not in self._by_element
            ):
                self._by_element[polygon] = [self._add_face(polygon, part, surface, is_flat)]
            else:
                self._descend(holder, _Walk(part, surface, is_flat), False, 0)
        return plain

    def _add_plain(self, part: int, geometries: list[Geometry], described: list[Face]) -> list[Face]:
        """Geometry without semantics refers to the faces described so far, repeats them or adds to them."""
        faces, first = self.building.faces, geometries[0]
        start = len(faces)
        walk = _Walk(part, NO_SURFACE, first.level == 0, first.kind == "Solid")
        if walk.is_flat:
            walk.surface = self._add_surface(FLAT_TYPES.get(first.kind, model.GROUND))
        for geometry in geometries:
            self._descend(geometry.holder, walk, False, 0)
        added = faces[start:]
        if added and described:
            own = {frozenset(_corners(face)): face for face in described if face.part == part}
            # A part's face the other way round is no copy: it is where the two volumes meet.
            of_parts = {_edges(face): face for face in described if face.part != part}
            is_second = bool(own) and not walk.shares_faces
            del faces[start:]
            for face in added:
                if twin := own.get(frozenset(_corners(face))) or of_parts.get(_edges(face)):
                    self._use(twin, part, face.in_solid)
                else:
                    face.is_spare = is_second and face.surface == NO_SURFACE
                    faces.append(face)
        return faces[start:]

    def _descend(self, element: Element, walk: _Walk, is_reversed: bool, depth: int) -> None:
        """Walk a property, or an aggregate of any kind, down to its polygons."""
        # Most of a file is chains of single wrappers, and a call for each would be most of the time.
        while (count := len(element)) == 1:
            element = element[0]
            if LOCAL[element.tag] not in _WRAPPERS:
                self._visit(element, walk, is_reversed, depth + 1)
                return
        if count == 0:
            self._follow(element, walk, is_reversed, depth)
            return
        for child in element[:]:
            if len(child):
                self._visit(child, walk, is_reversed, depth + 1)
            else:
                self._follow(child, walk, is_reversed, depth)

    def _visit(self, element: Element, walk: _Walk, is_reversed: bool, depth: int) -> None:
        name = LOCAL[element.tag]
        if name in _POLYGONS:
            self._add_polygon(element, walk, is_reversed)
        elif name not in _NO_AREA:
            if depth > MAX_DEPTH:
                raise too_deep(self.building, element)
            if name == "interior":
                walk = _Walk(walk.part, self._add_surface(model.CAVITY), False, True, visited=walk.visited)
            elif name in _SOLIDS:
                walk.in_solid = True
                if name != "Solid" and walk.members is None:
                    walk.members, walk.users = [], {}
                elif walk.members is not None:
                    if element in walk.members:
                        return
                    walk.members.append(element)
                    walk.visited = set()
            elif name in ("OrientableSurface", "TexturedSurface"):
                is_reversed ^= element.get("orientation") == "-"
            self._descend(element, walk, is_reversed, depth)

    def _follow(self, link: Element, walk: _Walk, is_reversed: bool, depth: int) -> None:
        href = link.get(HREF)
        if href is None or href in walk.visited:
            return
        walk.visited.add(href)
        known = self._by_href.get(href)
        if known is not None and known.part == walk.part and walk.members is None:
            known.in_solid |= walk.in_solid
            walk.shares_faces = True
        elif (target := self.target(href)) is not None:
            # What a link brings from a neighbour is no copy of one of this part's own faces.
            walk.shares_faces |= walk.surface == NO_SURFACE and not self._is_own(target, walk.part)
            self._visit(target, walk, is_reversed, depth + 1)

    def _add_polygon(self, polygon: Element, walk: _Walk, is_reversed: bool) -> None:
        # By element, not by id: patches have none, and some writers give one id to many polygons.
        known = self._by_element.setdefault(polygon, [])
        if walk.members and walk.users is not None:
            user = walk.users.setdefault(polygon, len(walk.members))
            if known and user not in (0, len(walk.members)):
                # It lies between two solids, and closes each with one of its sides.
                walk.users[polygon] = 0
                back = msgspec.structs.replace(known[0], is_reversed=not known[0].is_reversed)
                self.building.faces.append(back)
                return
        for face in known:
            if face.is_reversed != is_reversed and face.part != walk.part:
                # Its other side closes another volume.
                continue
            if self._is_within(walk.part, face.part):
                # Some files list all surfaces on the building, and let its parts' solids refer to them.
                face.part = walk.part
            if self._is_within(face.part, walk.part):
                self._use(face, walk.part, walk.in_solid)
                walk.shares_faces = True
                return
        surface = known[0].surface if known and walk.surface == NO_SURFACE else walk.surface
        face = self._add_face(polygon, walk.part, surface, walk.is_flat)
        face.in_solid, face.is_reversed = walk.in_solid, is_reversed
        known.append(face)

    def _use(self, face: Face, part: int, in_solid: bool) -> None:
        """What closes a volume is a face of it, even if the file lists it under an installation."""
        parts = self.building.parts
        face.in_solid |= in_solid
        if in_solid and parts[part].type in model.VOLUMES and parts[face.part].type not in model.VOLUMES:
            face.part = part

    def _add_face(self, polygon: Element, part: int, surface: int, is_flat: bool) -> Face:
        name = gml_id(polygon)
        face = Face(part, surface, ring_texts(polygon, is_flat), name, polygon.sourceline or 0)
        if name:
            self._by_href.setdefault("#" + name, face)
        self.building.faces.append(face)
        return face

    def _add_surface(self, kind: str) -> int:
        self.building.surfaces.append(Surface(None, kind, {}))
        return len(self.building.surfaces) - 1

    def _is_own(self, element: Element, part: int) -> bool:
        owner = next(element.iterancestors("{*}Building", "{*}BuildingPart"), None)
        return owner is not None and gml_id(owner) == self.building.parts[part].id

    def _is_within(self, part: int | None, ancestor: int) -> bool:
        while part is not None and part != ancestor:
            part = self.building.parts[part].parent
        return part is not None


def _precedence(kind: str) -> tuple[bool, bool, str]:
    return kind != "Solid", kind == "RoofEdge", kind


def _corners(face: Face) -> list[tuple[str, ...]]:
    numbers = face.rings[0].split()
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=False))


def _edges(face: Face) -> frozenset[object]:
    corners = _corners(face)[:: -1 if face.is_reversed else 1]
    return frozenset(edge for edge in pairwise(corners + corners[:1]) if edge[0] != edge[1])
