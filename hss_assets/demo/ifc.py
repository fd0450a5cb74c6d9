"""A small IFC4 writer for made-up buildings. The same calls always give the same bytes."""

import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ifcopenshell
import ifcopenshell.guid

Point = tuple[float, float, float]
Properties = Mapping[str, Mapping[str, object]]

_VALUE_TYPES = {str: "IfcLabel", bool: "IfcBoolean", int: "IfcInteger", float: "IfcReal"}


@dataclass(frozen=True)
class Material:
    name: str
    colour: tuple[float, float, float]
    transparency: float = 0


def global_id(*names: str) -> str:
    return str(ifcopenshell.guid.compress(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(names)).hex))


class Building:
    """One file, in metres, whose origin stands at a point of ETRS89 / UTM 32N."""

    def __init__(self, name: str, origin: Point) -> None:
        self.name = name
        self.file: Any = ifcopenshell.file(schema="IFC4")
        self._styles: dict[Material, Any] = {}
        self._relations: dict[tuple[str, Any], list[Any]] = {}
        self._shared: dict[Any, Any] = {}
        new = self.file.create_entity
        model = new("IfcGeometricRepresentationContext", None, "Model", 3, 1e-5, self._axes())
        self._body = new(
            "IfcGeometricRepresentationSubContext",
            ContextIdentifier="Body",
            ContextType="Model",
            ParentContext=model,
            TargetView="MODEL_VIEW",
        )
        kinds = {"LENGTHUNIT": "METRE", "AREAUNIT": "SQUARE_METRE", "VOLUMEUNIT": "CUBIC_METRE"}
        units = [new("IfcSIUnit", UnitType=kind, Name=unit) for kind, unit in kinds.items()]
        crs = new("IfcProjectedCRS", "EPSG:25832", "ETRS89 / UTM zone 32N", MapUnit=units[0])
        new("IfcMapConversion", model, crs, *map(float, origin), 1.0, 0.0, 1.0)
        project = self._rooted(
            "IfcProject",
            "Demo site",
            RepresentationContexts=[model],
            UnitsInContext=new("IfcUnitAssignment", units),
        )
        site = self._rooted("IfcSite", "Site", ObjectPlacement=self._placement())
        self._building = self._rooted("IfcBuilding", name, ObjectPlacement=self._placement())
        self._relate("parts", project, site)
        self._relate("parts", site, self._building)
        self._storey: Any = None
        self._storeys: dict[str, Any] = {}

    def storey(self, name: str, elevation: float) -> None:
        """Elements added from now on belong to this storey, and are placed relative to it."""
        placement = self._placement((0, 0, elevation))
        self._storey = self._rooted(
            "IfcBuildingStorey", name, ObjectPlacement=placement, Elevation=float(elevation)
        )
        self._relate("parts", self._building, self._storey)
        self._storeys[name] = self._storey

    def enter(self, storey: str) -> None:
        """Go back to a storey, to add more."""
        self._storey = self._storeys[storey]

    def box(self, corner: Point, size: Point, material: Material | None) -> Any:
        x, y, z = size
        return self.prism([(0, 0), (x, 0), (x, y), (0, y)], z, material, corner)

    def prism(
        self,
        outline: Sequence[tuple[float, float]],
        depth: float,
        material: Material | None,
        at: Point = (0, 0, 0),
        *,
        along_x: bool = False,
    ) -> Any:
        """An outline in (x, y) drawn up along z; or, `along_x`, one in (y, z) drawn along x."""
        points = [self._point(point) for point in outline]
        curve = self.file.create_entity("IfcPolyline", [*points, points[0]])
        profile = self.file.create_entity("IfcArbitraryClosedProfileDef", "AREA", None, curve)
        axes = self._axes(at, (1, 0, 0), (0, 1, 0)) if along_x else self._axes(at)
        return self._solid(profile, axes, depth, material)

    def cylinder(self, start: Point, end: Point, radius: float, material: Material) -> Any:
        """Along one of the axes."""
        length = math.dist(start, end)
        x, y, z = ((b - a) / length for a, b in zip(start, end, strict=True))
        profile = self.file.create_entity("IfcCircleProfileDef", "AREA", None, None, float(radius))
        return self._solid(
            profile, self._axes(start, (x, y, z), (0, 1, 0) if x else (1, 0, 0)), length, material
        )

    def shape(self, *solids: Any) -> Any:
        """A shape that many elements can share."""
        return self.file.create_entity("IfcShapeRepresentation", self._body, "Body", "SweptSolid", solids)

    def add(
        self,
        kind: str,
        name: str,
        shape: Any,
        at: Point = (0, 0, 0),
        turn_degrees: float = 0,
        *,
        material: Material | None = None,
        properties: Properties | None = None,
        cuts: Any = None,
    ) -> Any:
        """An element of the current storey, with a shape or none; or, with `cuts`, an opening in that one."""
        new = self.file.create_entity
        if shape and ("product", shape) not in self._shared:
            source = new("IfcRepresentationMap", self._axes(), shape)
            item = new(
                "IfcMappedItem",
                source,
                new("IfcCartesianTransformationOperator3D", LocalOrigin=self._point((0, 0, 0))),
            )
            body = new("IfcShapeRepresentation", self._body, "Body", "MappedRepresentation", [item])
            self._shared["product", shape] = new("IfcProductDefinitionShape", None, None, [body])
        placement = self._placement(at, turn_degrees, self._storey.ObjectPlacement)
        element = self._rooted(
            kind, name, ObjectPlacement=placement, Representation=self._shared.get(("product", shape))
        )
        if cuts:
            self._rooted(
                "IfcRelVoidsElement", name, RelatingBuildingElement=cuts, RelatedOpeningElement=element
            )
        else:
            self._relate("parts" if kind == "IfcSpace" else "contents", self._storey, element)
        if material:
            if material not in self._shared:
                self._shared[material] = new("IfcMaterial", material.name)
            self._relate("material", self._shared[material], element)
        for set_name, values in (properties or {}).items():
            self._relate("properties", self._property_set(set_name, values), element)
        return element

    def connect(self, source: Any, sink: Any) -> None:
        """Through a new port on each."""
        name = f"{source.Name} to {sink.Name}"
        ports = []
        for element, direction in ((source, "SOURCE"), (sink, "SINK")):
            ports.append(
                self._rooted("IfcDistributionPort", f"{name}, {direction.lower()}", FlowDirection=direction)
            )
            self._relate("ports", element, ports[-1])
        self._rooted("IfcRelConnectsPorts", name, RelatingPort=ports[0], RelatedPort=ports[1])

    def system(self, kind: str, name: str, purpose: str, members: Sequence[Any]) -> None:
        system = self._rooted(kind, name, PredefinedType=purpose)
        for member in members:
            self._relate("members", system, member)

    def write(self, path: Path) -> None:
        relations = {
            "parts": ("IfcRelAggregates", "RelatingObject", "RelatedObjects"),
            "contents": ("IfcRelContainedInSpatialStructure", "RelatingStructure", "RelatedElements"),
            "ports": ("IfcRelNests", "RelatingObject", "RelatedObjects"),
            "members": ("IfcRelAssignsToGroup", "RelatingGroup", "RelatedObjects"),
            "material": ("IfcRelAssociatesMaterial", "RelatingMaterial", "RelatedObjects"),
            "properties": ("IfcRelDefinesByProperties", "RelatingPropertyDefinition", "RelatedObjects"),
        }
        for (relation, one), many in self._relations.items():
            kind, one_role, many_role = relations[relation]
            self._rooted(kind, f"{relation} {one.id()}", **{one_role: one, many_role: many})
        header = self.file.header.file_name
        header.name, header.time_stamp = path.name, "2026-01-01T00:00:00"
        header.preprocessor_version = header.originating_system = "hss demo"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.file.to_string().encode())

    def _property_set(self, name: str, values: Mapping[str, Any]) -> Any:
        key = (name, *values.items())
        if key not in self._shared:
            new = self.file.create_entity
            singles = [
                new("IfcPropertySingleValue", k, None, new(_VALUE_TYPES[type(v)], v))
                for k, v in values.items()
            ]
            self._shared[key] = new(
                "IfcPropertySet", global_id(self.name, repr(key)), None, name, None, singles
            )
        return self._shared[key]

    def _solid(self, profile: Any, axes: Any, depth: float, material: Material | None) -> Any:
        new = self.file.create_entity
        solid = new("IfcExtrudedAreaSolid", profile, axes, self._direction((0, 0, 1)), round(float(depth), 6))
        if material:
            if material not in self._styles:
                shading = new(
                    "IfcSurfaceStyleShading",
                    new("IfcColourRgb", None, *material.colour),
                    float(material.transparency),
                )
                self._styles[material] = new("IfcSurfaceStyle", material.name, "BOTH", [shading])
            new("IfcStyledItem", solid, [self._styles[material]])
        return solid

    def _rooted(self, kind: str, name: str, **attributes: Any) -> Any:
        return self.file.create_entity(
            kind, GlobalId=global_id(self.name, kind, name), Name=name, **attributes
        )

    def _relate(self, relation: str, one: Any, other: Any) -> None:
        self._relations.setdefault((relation, one), []).append(other)

    def _placement(self, at: Point = (0, 0, 0), turn_degrees: float = 0, within: Any = None) -> Any:
        turn = math.radians(turn_degrees)
        axes = self._axes(at, (0, 0, 1), (math.cos(turn), math.sin(turn), 0))
        return self.file.create_entity("IfcLocalPlacement", within, axes)

    def _axes(self, at: Point = (0, 0, 0), z: Point = (0, 0, 1), x: Point = (1, 0, 0)) -> Any:
        return self.file.create_entity(
            "IfcAxis2Placement3D", self._point(at), self._direction(z), self._direction(x)
        )

    def _point(self, point: Sequence[float]) -> Any:
        return self._vector("IfcCartesianPoint", point)

    def _direction(self, direction: Point) -> Any:
        return self._vector("IfcDirection", direction)

    def _vector(self, kind: str, values: Sequence[float]) -> Any:
        rounded = tuple(round(value, 6) + 0.0 for value in values)
        if (kind, rounded) not in self._shared:
            self._shared[kind, rounded] = self.file.create_entity(kind, rounded)
        return self._shared[kind, rounded]
