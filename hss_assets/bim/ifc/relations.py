"""What a file's relationships say about each object, gathered in one pass over them."""

from collections import defaultdict
from collections.abc import Iterator

from hss_assets.bim.ifc.source import Entity, Source, as_text, instances


class Relations:
    """Each table is keyed by the object's STEP id."""

    def __init__(self, source: Source) -> None:
        self.definitions = _gather(source, "IfcRelDefinesByProperties", objects=4, target=5)
        self.types = _gather(source, "IfcRelDefinesByType", objects=4, target=5)
        self.materials = _gather(source, "IfcRelAssociatesMaterial", objects=4, target=5)
        self.classifications = _gather(source, "IfcRelAssociatesClassification", objects=4, target=5)
        self.groups = _gather(source, "IfcRelAssignsToGroup", objects=4, target=6)
        self.openings = _gather(source, "IfcRelVoidsElement", objects=4, target=5)
        self.material_sets: dict[int, list[Entity]] = defaultdict(list)
        for pset in source.file.by_type("IfcMaterialProperties"):
            with source.reading(pset):
                if pset.Material:
                    self.material_sets[pset.Material.id()].append(pset)
        self._wholes = _gather(source, "IfcRelAggregates", objects=5, target=4)
        self._holders = [
            _gather(source, "IfcRelContainedInSpatialStructure", objects=4, target=5),
            self._wholes,
            _gather(source, "IfcRelNests", objects=5, target=4),
            _gather(source, "IfcRelFillsElement", objects=5, target=4),
            _gather(source, "IfcRelVoidsElement", objects=5, target=4),
        ]

    def type_of(self, product: Entity) -> Entity | None:
        return next(iter(self.types.get(product.id(), ())), None)

    def materials_of(self, product: Entity) -> list[Entity]:
        """Its own material associations, or else its type's."""
        kind = self.type_of(product)
        return self.materials.get(product.id()) or (self.materials.get(kind.id(), []) if kind else [])

    def assemblies_of(self, product: Entity) -> list[Entity]:
        """The elements that it is a part of, the nearest first."""
        return [whole for whole in _climb(product, [self._wholes]) if whole.is_a("IfcElement")]

    def storey_of(self, product: Entity) -> str | None:
        """In a bridge, road or railway, the facility part takes the storey's place."""
        part = None
        for holder in _climb(product, self._holders):
            if holder.is_a("IfcBuildingStorey"):
                return as_text(holder.Name or holder.LongName)
            if part is None and holder.is_a("IfcFacilityPart"):
                part = as_text(holder.Name)
        return part


def _gather(source: Source, relation: str, objects: int, target: int) -> dict[int, list[Entity]]:
    # By position, since attribute look-ups by name take four times as long.
    table: dict[int, list[Entity]] = defaultdict(list)
    for link in instances(source.file, relation):
        with source.reading(link):
            targets = _each(link[target])
            for related in _each(link[objects]):
                table[related.id()] += targets
    return dict(table)


def _each(value: Entity | tuple[Entity, ...] | None) -> tuple[Entity, ...]:
    if value is None:
        return ()
    if isinstance(value, tuple):
        return tuple(member for member in value if member and member.id())
    # A value without an id is an IfcPropertySetDefinitionSet.
    return (value,) if value.id() else _each(value[0])


def _climb(product: Entity, tables: list[dict[int, list[Entity]]]) -> Iterator[Entity]:
    key = product.id()
    seen = {key}
    while holders := next((table[key] for table in tables if table.get(key)), None):
        key = holders[0].id()
        if key in seen:
            return
        seen.add(key)
        yield holders[0]
