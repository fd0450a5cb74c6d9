"""Whose model a file is, to judge by the classes of its elements."""

from collections import Counter
from collections.abc import Sequence

from hss_assets.bim.content import Discipline
from hss_assets.bim.ifc.source import Entity

_STRUCTURE = ("IfcWall", "IfcSlab", "IfcRoof", "IfcColumn", "IfcBeam", "IfcMember", "IfcFooting", "IfcPile")
_FITTINGS = ("IfcDistributionElement", "IfcFurnishingElement", "IfcElectricalElement", "IfcEquipmentElement")


def discipline_of(products: Sequence[Entity]) -> Discipline:
    classes = [product.is_a() for product in products]
    counts, samples = Counter(classes), dict(zip(classes, products, strict=True))

    def count(*kinds: str) -> int:
        return sum(counts[name] for name, sample in samples.items() if any(map(sample.is_a, kinds)))

    if count("IfcWall", "IfcCurtainWall", "IfcPlate") and count("IfcDoor", "IfcWindow"):
        return "architecture"
    structure = count(*_STRUCTURE)
    # A services model may hold a few plinths and supports, and a house a great many fittings.
    if count(*_FITTINGS) > 10 * structure:
        return "services"
    return "structure" if structure else "other"
