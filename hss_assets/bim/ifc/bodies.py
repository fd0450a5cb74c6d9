"""Which products are drawn, and the solids and surfaces that make up each one's body."""

from dataclasses import dataclass

import numpy as np

from hss_assets.bim.ifc.matrices import IDENTITY, Matrices
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import Entity, optional
from hss_assets.bim.ifc.styles import Colour, Styles

_NOT_A_BODY = {
    "annotation", "axis", "boundary", "box", "clearance", "cog", "footprint", "lighting", "plan", "profile",
    "reference", "surveypoints", "walkingline",
}  # fmt: skip
_NO_SURFACE = (
    "IfcCurve", "IfcPoint", "IfcTextLiteral", "IfcAnnotationFillArea", "IfcPlacement", "IfcLightSource",
    "IfcSegment", "IfcStyledItem", "IfcEdge", "IfcVertex",
)  # fmt: skip
_IMMATERIAL = (
    "IfcSpace", "IfcExternalSpatialElement", "IfcAnnotation", "IfcGrid", "IfcPort", "IfcVirtualElement",
    "IfcStructuralItem", "IfcStructuralActivity",
)  # fmt: skip
_PROVISIONS = ("PROVISIONFORVOID", "PROVISIONFORSPACE")


@dataclass(frozen=True)
class Item:
    """A solid or surface, with its place in its product's coordinates and the colour given to it."""

    entity: Entity
    matrix: np.ndarray
    colour: Colour | None


@dataclass(frozen=True)
class Opening:
    items: tuple[int, ...]  # STEP ids
    matrix: np.ndarray


class Bodies:
    def __init__(self, relations: Relations, matrices: Matrices, styles: Styles) -> None:
        self._relations = relations
        self._matrices = matrices
        self._styles = styles
        self._mapped: dict[int, list[Item]] = {}
        self._has_surface: dict[str, bool] = {}

    def items_of(self, product: Entity) -> list[Item]:
        return [item for body in _body_representations(product) for item in self._expand(body.Items)]

    def openings_of(self, product: Entity) -> list[Opening]:
        """A wall's openings also cut the layers that it is made of."""
        return [
            Opening(items, self._matrices.of(opening.ObjectPlacement))
            for host in (product, *self._relations.assemblies_of(product))
            for opening in self._relations.openings.get(host.id(), ())
            if (items := tuple(item.id() for body in _body_representations(opening) for item in body.Items))
        ]

    def solids_of(self, item: Entity) -> list[Item]:
        return self._expand((item,))

    def _expand(self, entities: tuple[Entity, ...]) -> list[Item]:
        items = []
        for entity in entities:
            kind, colour = entity.is_a(), self._styles.of_item(entity)
            if kind == "IfcMappedItem":
                target = self._matrices.of(entity.MappingTarget)
                items += [
                    Item(inner.entity, target @ inner.matrix, inner.colour or colour)
                    for inner in self._expand_map(entity.MappingSource)
                ]
            elif kind in ("IfcGeometricSet", "IfcGeometricCurveSet", "IfcCsgSolid"):
                members = (entity[0],) if kind == "IfcCsgSolid" else entity[0]
                items += [
                    Item(inner.entity, IDENTITY, inner.colour or colour) for inner in self._expand(members)
                ]
            elif self._is_solid_or_surface(entity, kind):
                items.append(Item(entity, IDENTITY, colour))
        return items

    def _expand_map(self, source: Entity) -> list[Item]:
        if source.id() not in self._mapped:
            origin = self._matrices.of(source.MappingOrigin)
            self._mapped[source.id()] = [
                Item(item.entity, origin @ item.matrix, item.colour)
                for item in self._expand(source.MappedRepresentation.Items)
            ]
        return self._mapped[source.id()]

    def _is_solid_or_surface(self, entity: Entity, kind: str) -> bool:
        if kind not in self._has_surface:
            self._has_surface[kind] = not any(entity.is_a(name) for name in _NO_SURFACE)
        return self._has_surface[kind]


def is_immaterial(product: Entity) -> bool:
    """Spaces and openings are air. A drawing's camera, a grid or a port is no part of the building either."""
    return is_void(product) or any(map(product.is_a, _IMMATERIAL))


def is_void(product: Entity) -> bool:
    if not product.is_a("IfcFeatureElementSubtraction"):
        return False
    return product.is_a("IfcOpeningElement") or bool(product.VoidsElements)


def is_air(product: Entity, relations: Relations) -> bool:
    """A zone, or room that is asked for. People look these up, but they are no part of the building."""
    if not product.is_a("IfcBuildingElementProxy"):
        return product.is_a("IfcSpatialZone")
    # IFC2x3 has no such predefined type, so its exporters write the word as the object's or element's type.
    kinds = [
        optional(one, name)
        for one in (product, relations.type_of(product))
        for name in ("PredefinedType", "ObjectType", "ElementType")
    ]
    return any(isinstance(kind, str) and kind.upper() in _PROVISIONS for kind in kinds)


def _body_representations(product: Entity) -> list[Entity]:
    """Those called Body; failing that, a stand-in such as Body-FallBack, Facetation or an unnamed one."""
    shape = product.Representation
    ranked = [
        ((name != "body", (optional(context, "TargetView") or "MODEL_VIEW") != "MODEL_VIEW"), name, candidate)
        for candidate in (shape.Representations or () if shape else ())
        if candidate.is_a("IfcShapeRepresentation")
        for context in [candidate.ContextOfItems]
        for name in [(candidate.RepresentationIdentifier or "").lower()]
        if name not in _NOT_A_BODY
    ]
    if not ranked:
        return []
    best = min(ranked, key=lambda entry: entry[0])[:2]
    return [candidate for *rank, candidate in ranked if tuple(rank) == best]
