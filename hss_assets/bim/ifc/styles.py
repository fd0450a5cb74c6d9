"""Colours: from an item's style, else from its element's material, else from the element's class."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from hss_assets.bim.ifc.materials import flatten
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import Entity, Source, instances, optional

Colour = tuple[float, float, float, float]
"""Red, green, blue and opacity, from 0 to 1."""

_GLASS: Colour = (0.62, 0.78, 0.86, 0.35)
_GREY: Colour = (0.75, 0.75, 0.75, 1.0)
# Clear glass is often exported as wholly transparent, which could be neither seen nor picked.
_LEAST_OPACITY = 0.1
_GLASS_NAME = re.compile(r"\b(glas|glass|glazing|glazed|verre|vitrage|vetro|vidrio|vidro)\b|verglasung", re.I)
_NOT_GLAZING = re.compile(r"wool|wolle|wol\b|fib|faser|foam|schaum|cell|laine|lana|tile|brick", re.I)
_CLASS_COLOURS: dict[str, Colour] = {
    "IfcWall": (0.88, 0.86, 0.81, 1.0),
    "IfcRoof": (0.62, 0.35, 0.28, 1.0),
    "IfcSlab": (0.70, 0.70, 0.68, 1.0),
    "IfcDoor": (0.62, 0.47, 0.32, 1.0),
    "IfcWindow": (0.92, 0.92, 0.92, 1.0),
    "IfcBeam": (0.55, 0.58, 0.62, 1.0),
    "IfcColumn": (0.62, 0.63, 0.65, 1.0),
    "IfcRailing": (0.42, 0.44, 0.47, 1.0),
    "IfcFurnishingElement": (0.76, 0.64, 0.48, 1.0),
    "IfcDistributionElement": (0.52, 0.62, 0.70, 1.0),
    "IfcSite": (0.52, 0.62, 0.40, 1.0),
    "IfcGeographicElement": (0.52, 0.62, 0.40, 1.0),
}


@dataclass(frozen=True)
class Palette:
    """For the parts of an element that have no style of their own."""

    body: Colour
    pane: Colour | None = None


class Styles:
    def __init__(self, source: Source, relations: Relations) -> None:
        self._reading = source.reading
        self._relations = relations
        self._of_styles: dict[int, Colour | None] = {}
        self._of_items: dict[int, Colour] = {}
        self._palettes: dict[tuple[str | int, ...], Palette] = {}
        self.styled_faces: set[int] = set()
        self.colour_maps: dict[int, Entity] = {}
        self._of_materials: dict[int, Colour] = {}
        self._aspect_names: dict[int, str] = {}
        for kind, note in (
            ("IfcStyledItem", self._note_item),
            ("IfcIndexedColourMap", self._note_colour_map),
            ("IfcMaterialDefinitionRepresentation", self._note_material),
            ("IfcShapeAspect", self._note_aspect),
        ):
            for record in instances(source.file, kind):
                with source.reading(record):
                    note(record)

    def _note_item(self, styled: Entity) -> None:
        if (item := styled[0]) and (colour := self._first(styled[1])):
            self._of_items.setdefault(item.id(), colour)
            if item.is_a("IfcFace"):
                self.styled_faces.add(item.id())

    def _note_colour_map(self, colours: Entity) -> None:
        if colours.MappedTo:
            self.colour_maps[colours.MappedTo.id()] = colours

    def _note_material(self, definition: Entity) -> None:
        for representation in definition.Representations or ():
            if definition.RepresentedMaterial and (colour := self._first(representation.Items)):
                self._of_materials[definition.RepresentedMaterial.id()] = colour

    def _note_aspect(self, aspect: Entity) -> None:
        for representation in aspect.ShapeRepresentations or ():
            self._aspect_names |= {item.id(): aspect.Name for item in representation.Items or ()}

    def of_item(self, item: Entity) -> Colour | None:
        """What is cut keeps the style of what it was cut from."""
        seen = set()
        while (colour := self._of_items.get(item.id())) is None and item.is_a("IfcBooleanResult"):
            if item.id() in seen:
                raise ValueError("a solid is cut from itself")
            seen.add(item.id())
            item = item.FirstOperand
        return colour

    def of_constituent(self, item: Entity, product: Entity) -> Colour | None:
        """IFC4 ties an item to one of its element's materials by the name of a shape aspect."""
        if name := self._aspect_names.get(item.id()):
            for association in self._relations.materials_of(product):
                for use in flatten(association):
                    if use.name == name and use.material:
                        return self._of_material(use.material)
        return None

    def palette_of(self, product: Entity) -> Palette:
        associations = self._relations.materials_of(product)
        key = (product.is_a(), *(association.id() for association in associations))
        if key not in self._palettes:
            self._palettes[key] = Palette(_GREY)
            with self._reading(associations[0] if associations else product):
                self._palettes[key] = self._choose_palette(product, associations)
        return self._palettes[key]

    def _choose_palette(self, product: Entity, associations: list[Entity]) -> Palette:
        uses = [use for association in associations for use in flatten(association) if use.material]
        colours = [self._of_material(use.material) for use in uses]
        clear = [colour for colour in colours if colour and colour[3] < 1]
        opaque = [colour for colour in colours if colour and colour[3] == 1]
        if clear and len(clear) == len(colours):
            return Palette(clear[0])
        of_class = next((colour for name, colour in _CLASS_COLOURS.items() if product.is_a(name)), _GREY)
        body = opaque[0] if opaque else of_class
        if product.is_a("IfcWindow"):
            return Palette(body, clear[0] if clear else _GLASS)
        # In a wall or slab, a see-through layer is an air gap or a foil.
        glazed = clear and all(use.role != "Layer" for use in uses)
        return Palette(body, clear[0] if glazed else None)

    def _of_material(self, material: Entity) -> Colour | None:
        name = material.Name or ""
        is_glass = _GLASS_NAME.search(name) and not _NOT_GLAZING.search(name)
        return self._of_materials.get(material.id(), _GLASS if is_glass else None)

    def _first(self, styles: Iterable[Entity] | None) -> Colour | None:
        return next(filter(None, map(self._of_style, styles or ())), None)

    def _of_style(self, style: Entity) -> Colour | None:
        key = style.id()
        if key not in self._of_styles:
            self._of_styles[key] = None
            if style.is_a("IfcSurfaceStyleShading") and (rgb := style.SurfaceColour):
                opacity = 1 - (optional(style, "Transparency") or 0.0)
                self._of_styles[key] = make_colour((rgb.Red, rgb.Green, rgb.Blue), opacity)
            elif style.is_a() in ("IfcStyledItem", "IfcPresentationStyleAssignment", "IfcSurfaceStyle"):
                self._of_styles[key] = self._first(style.Styles)
        return self._of_styles[key]


def make_colour(rgb: Iterable[float], opacity: float) -> Colour:
    red, green, blue = (min(max(channel or 0.0, 0.0), 1.0) for channel in rgb)
    return red, green, blue, 1.0 if opacity > 0.98 else max(opacity, _LEAST_OPACITY)
