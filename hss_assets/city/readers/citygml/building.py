"""One CityGML building, of any version: its parts, surfaces and faces at one level of detail."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np

from hss_assets.city.readers import model, templates
from hss_assets.city.readers.citygml.attributes import add_attribute, read_address
from hss_assets.city.readers.citygml.polygons import FLAT_TYPES, MAX_DEPTH, FaceCollector, Geometry, too_deep
from hss_assets.city.readers.citygml.rings import point_text, to_points
from hss_assets.city.readers.model import NO_SURFACE, Building, Part, Surface
from hss_assets.city.readers.source import BadFile
from hss_assets.city.readers.xml_stream import HREF, LOCAL, ByTag, Element, gml_id

_SUBFEATURES = frozenset(
    (
        *("consistsOfBuildingPart", "buildingPart", "outerBuildingInstallation", "buildingInstallation"),
        "buildingConstructiveElement",
    )
)
_SURFACES = frozenset(("boundedBy", "boundary", "opening", "fillingSurface", "filling"))
_OPENING_TYPES = {"WindowSurface": "Window", "DoorSurface": "Door"}
_LINES = frozenset(("TerrainIntersection", "TerrainIntersectionCurve", "MultiCurve", "Point"))
_IMPLICIT = "ImplicitRepresentation"
_KINDS = frozenset(("Solid", "MultiSurface", "Geometry", _IMPLICIT, *FLAT_TYPES, *_LINES))


def _role_of(tag: str) -> tuple[str, str, float]:
    """What a property is for, and its name; of one such as `lod2Solid`, its kind and its level."""
    name = LOCAL[tag]
    if (match := re.fullmatch(r"lod(\d)(\w+)", name)) and match[2] in _KINDS:
        return "line" if match[2] in _LINES else "geometry", match[2], float(match[1])
    if name in _SURFACES:
        return "surface", name, 0
    if name in _SUBFEATURES:
        return "part", name, 0
    return "address" if name == "address" else "attribute", name, 0


def _surface_type(tag: str) -> str | None:
    """`boundedBy` may also hold an extent."""
    name = LOCAL[tag]
    return None if name in ("Envelope", "Null", "Box") else _OPENING_TYPES.get(name, name)


_ROLES, _SURFACE_TYPES = ByTag(_role_of), ByTag(_surface_type)


class BuildingReader:
    def __init__(self, element: Element, outside: Callable[[str], Element | None]) -> None:
        """`outside` looks up an id that is not within the building."""
        self.element = element
        self.outside = outside
        self.building = Building(gml_id(element))
        self.missing: set[str] = set()
        self._geometries: list[list[Geometry]] = []
        self._features: set[Element] = {element}
        self._linked: set[tuple[int, str]] = set()
        self._by_id: dict[str | None, Element] = {}
        self._issues: dict[str, None] = {}

    def read(self, wanted_lod: int) -> Building:
        building = self.building
        self._read_part(self.element, model.BUILDING, None, 0)
        levels = [{geometry.level for geometry in own} for own in self._geometries]
        chosen, building.lod = model.choose_levels(building.parts, levels, wanted_lod)
        drawn: list[list[Geometry]] = [[] for _ in chosen]
        instances = []
        for part, own in enumerate(self._geometries):
            for geometry in own:
                if geometry.level == chosen[part]:
                    if geometry.kind == _IMPLICIT:
                        instances.append((part, geometry))
                    else:
                        drawn[part].append(geometry)
        FaceCollector(building, self._target).collect(drawn)
        if instances:
            # Beside geometry of its own, a feature's template is a second description.
            described = {
                (part, s) for part, own in enumerate(drawn) for g in own for s in (g.surface, NO_SURFACE)
            }
            for part, geometry in instances:
                if (part, geometry.surface) not in described:
                    _add_instance(building, part, geometry, self._target)
        building.issues += self._issues
        return building

    def _read_part(self, element: Element, kind: str, parent: int | None, depth: int) -> None:
        part = Part(gml_id(element), kind, parent, {})
        self.building.parts.append(part)
        self._geometries.append([])
        self._read_properties(element, part.attributes, len(self.building.parts) - 1, NO_SURFACE, depth)

    def _read_properties(
        self, feature: Element, attributes: dict[str, Any], part: int, surface: int, depth: int
    ) -> None:
        if depth > MAX_DEPTH:
            raise too_deep(self.building, feature)
        for child in feature[:]:
            role, name, level = _ROLES[child.tag]
            if role == "attribute":
                add_attribute(attributes, child, name)
            elif role == "geometry":
                if len(child) or child.get(HREF):
                    self._geometries[part].append(Geometry(level, name, child, surface))
            elif role == "surface":
                surfaces, host = self.building.surfaces, surface if surface != NO_SURFACE else None
                for member in (child[0],) if len(child) == 1 else self._members(child, part):
                    if kind := _SURFACE_TYPES[member.tag]:
                        surfaces.append(own := Surface(gml_id(member), kind, {}, host))
                        self._read_properties(member, own.attributes, part, len(surfaces) - 1, depth + 1)
            elif role == "part":
                for member in self._members(child, part):
                    if member not in self._features and not _is_indoors(member):
                        self._features.add(member)
                        kind = LOCAL[member.tag]
                        self._read_part(
                            member, model.PART if kind == model.BUILDING else kind, part, depth + 1
                        )
            elif role == "address":
                for member in self._members(child, part):
                    if (address := read_address(member)) and address not in self.building.addresses:
                        self.building.addresses.append(address)

    def _members(self, holder: Element, part: int) -> Iterable[Element]:
        """What a property holds or links to. A part follows each link once, so a loop ends."""
        if members := holder[:]:
            return members
        href = holder.get(HREF)
        if href is None or (part, href) in self._linked:
            return ()
        self._linked.add((part, href))
        target = self._target(href)
        return () if target is None else (target,)

    def _target(self, href: str) -> Element | None:
        if not self._by_id:
            self._by_id = {gml_id(element): element for element in self.element.iter()}
        href = href.strip()
        name = href.removeprefix("#")
        if name in self._by_id:
            return self._by_id[name]
        if name == href and ("#" in href or "/" in href):
            self._issues[f"the reference {href} leaves the file and is not followed"] = None
            return None
        target = self.outside(name)
        if target is None:
            self.missing.add(name)
            self._issues[f"the reference {href} leads nowhere"] = None
        else:
            self._by_id[name] = target
        return target


def _is_indoors(feature: Element) -> bool:
    relation = next(feature.iterchildren("{*}relationToConstruction"), None)
    return relation is not None and relation.text == "inside"


def _add_instance(
    building: Building, part: int, geometry: Geometry, target: Callable[[str], Element | None]
) -> None:
    """The faces of a CityGML `ImplicitGeometry`."""
    holder = geometry.holder
    instance = holder[0] if len(holder) else target(holder.get(HREF))
    if instance is None:
        return
    shape = next(instance.iterchildren("{*}relativeGMLGeometry", "{*}relativeGeometry"), None)
    if shape is None:
        building.note("a template that lies in another file is not read")
        return
    matrix, anchor = _placement(building, instance)
    # A collector of its own, because the building's takes each polygon only once.
    template = Building(building.id, [Part(None, "", None, {})])
    FaceCollector(template, target).collect([[Geometry(1, _IMPLICIT, shape, NO_SURFACE)]])
    points, sizes = to_points([template])
    rings = iter(np.split(templates.placed(building, points, matrix, anchor), np.cumsum(sizes)))
    is_mirrored = templates.is_mirroring(matrix)
    building.faces += [
        msgspec.structs.replace(
            face,
            part=part,
            surface=geometry.surface,
            rings=[" ".join(map(repr, next(rings).ravel().tolist())) for _ in face.rings],
            id=None,
            is_reversed=face.is_reversed != is_mirrored,
        )
        for face in template.faces
    ]
    templates.limit_faces(building)


def _placement(building: Building, instance: Element) -> tuple[list[float], np.ndarray]:
    try:
        words = instance.findtext("{*}transformationMatrix", "").split()
        matrix = np.array(words or templates.IDENTITY, float).reshape(16)
        anchor = " ".join(map(point_text, instance.iterchildren("{*}referencePoint")))
        return matrix.tolist(), np.array(anchor.split(), float).reshape(3)
    except ValueError:
        raise BadFile(
            f"line {instance.sourceline}: an ImplicitGeometry of building {building.id} needs a "
            "referencePoint with its coordinates, and 16 numbers in any transformationMatrix."
        ) from None
