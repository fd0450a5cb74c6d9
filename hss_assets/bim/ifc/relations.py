"""What a file's relationships say about each object, gathered in one pass over them."""

from collections import defaultdict
from collections.abc import Iterator

from hss_assets.bim.ifc.materials import MaterialUse, flatten
from hss_assets.bim.ifc.source import Entity, Source, as_text, describe, instances, label
from hss_assets.bim.notices import Notice
from hss_assets.wording import first_few


class Relations:
    """Each table is keyed by the object's STEP id."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._faults: dict[str, dict[int, str]] = defaultdict(dict)
        self.definitions = self._gather("IfcRelDefinesByProperties", objects=4, target=5)
        self.types = self._gather("IfcRelDefinesByType", objects=4, target=5)
        self.materials = self._gather("IfcRelAssociatesMaterial", objects=4, target=5)
        self.classifications = self._gather("IfcRelAssociatesClassification", objects=4, target=5)
        self.groups = self._gather("IfcRelAssignsToGroup", objects=4, target=6)
        self.openings = self._gather("IfcRelVoidsElement", objects=4, target=5)
        self._uses: dict[int, list[MaterialUse]] = {}
        self.material_sets: dict[int, list[Entity]] = defaultdict(list)
        for pset in source.file.by_type("IfcMaterialProperties"):
            with source.reading(pset):
                if pset.Material:
                    self.material_sets[pset.Material.id()].append(pset)
        self.wholes = self._gather("IfcRelAggregates", objects=5, target=4)
        nests = self._gather("IfcRelNests", objects=5, target=4)
        self._parents = [self.wholes, nests]
        self._owners = [self._gather("IfcRelConnectsPortToElement", objects=4, target=5), nests]
        self._holders = [
            self._gather("IfcRelContainedInSpatialStructure", objects=4, target=5),
            self.wholes,
            nests,
            self._gather("IfcRelFillsElement", objects=5, target=4),
            self._gather("IfcRelVoidsElement", objects=5, target=4),
        ]
        self.circular = self._find_circles(self._parents)
        """The objects that are their own ancestors."""
        self._in_circles = self._find_circles(self._holders)
        self._chains: dict[int, list[Entity]] = {}

    def type_of(self, product: Entity) -> Entity | None:
        return next(iter(self.types.get(product.id(), ())), None)

    def materials_of(self, product: Entity) -> list[Entity]:
        """Its own material associations, or else its type's."""
        kind = self.type_of(product)
        return self.materials.get(product.id()) or (self.materials.get(kind.id(), []) if kind else [])

    def uses_of(self, association: Entity) -> list[MaterialUse]:
        if (key := association.id()) not in self._uses:
            self._uses[key] = flatten(association)
        return self._uses[key]

    def assemblies_of(self, product: Entity) -> list[Entity]:
        """The elements that it is a part of, the nearest first."""
        return [whole for whole in _climb(product, [self.wholes]) if whole.is_a("IfcElement")]

    def parent_of(self, product: Entity) -> Entity | None:
        """What it is a part of, or is nested in."""
        return next(_climb(product, self._parents), None)

    def owner_of(self, port: Entity) -> Entity | None:
        return next((owner for owner in _climb(port, self._owners) if not owner.is_a("IfcPort")), None)

    def holders_of(self, product: Entity) -> list[Entity]:
        """From its assembly, room or storey up to the project."""
        key = product.id()
        nearest = next((table[key][0] for table in self._holders if table.get(key)), None)
        if nearest is None:
            return []
        if (above := nearest.id()) not in self._chains:
            self._chains[above] = [nearest, *_climb(nearest, self._holders)]
        return self._chains[above] if key not in self._in_circles else list(_climb(product, self._holders))

    def storey_of(self, product: Entity) -> str | None:
        """In a bridge, road or railway, the facility part takes the storey's place."""
        part = None
        for holder in self.holders_of(product):
            if holder.is_a("IfcBuildingStorey"):
                return as_text(holder.Name or holder.LongName)
            if part is None and holder.is_a("IfcFacilityPart"):
                part = as_text(holder.Name)
        return part

    def blame(self, fault: str, record: Entity) -> None:
        is_named = record.is_a("IfcRoot")
        self._faults[fault][record.id()] = describe(record) if is_named else label(record)

    def blame_link(self, link: Entity) -> None:
        self._faults["Relations with a missing end"][link.id()] = label(link)

    def notices(self) -> list[Notice]:
        return [
            Notice("relations", f"{fault} ({len(named):,}): {first_few(list(named.values()))}")
            for fault, named in self._faults.items()
        ]

    def _gather(self, relation: str, objects: int, target: int) -> dict[int, list[Entity]]:
        # By position, since attribute look-ups by name take four times as long.
        table: dict[int, list[Entity]] = defaultdict(list)
        for link in instances(self._source.file, relation):
            with self._source.reading(link):
                ends = link[objects], link[target]
                if ends[0] is None or ends[1] is None:
                    self.blame_link(link)
                targets = _each(ends[1])
                for related in _each(ends[0]):
                    table[related.id()] += targets
        return dict(table)

    def _find_circles(self, tables: list[dict[int, list[Entity]]]) -> set[int]:
        above = {
            key: holders[0].id() for table in reversed(tables) for key, holders in table.items() if holders
        }
        circular: set[int] = set()
        walks: dict[int, int] = {}
        for start in above:
            key = start
            while key in above and key not in walks:
                walks[key], key = start, above[key]
            while walks.get(key) == start and key not in circular:
                circular.add(key)
                self.blame("Objects in a circle of parents", self._source.file.by_id(key))
                key = above[key]
        return circular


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
