"""Everything that a file says about its elements, as rows of set, name, value and unit."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import ifcopenshell
import numpy as np
import pyarrow as pa

from hss_assets.bim.ifc.materials import MaterialUse, name_of_set
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source, as_text, label, optional
from hss_assets.bim.ifc.units import ProjectUnits, symbol
from hss_assets.bim.model import PROPERTIES

Row = tuple[str, str, str | None, str | None]
Value = tuple[str, str | None, str | None]
"""Name, text and unit."""
RowNumbers = dict[tuple[str, str], tuple[int, ...]]
"""By set and name. Both do repeat."""

_COLUMNS_OF_THEIR_OWN = {"GlobalId", "Name"}


class Properties:
    def __init__(self, source: Source, relations: Relations, units: ProjectUnits) -> None:
        self._rows = _Rows(source, relations, units)
        self._numbers: dict[int, np.ndarray] = {}

    def prepare(self, products: Sequence[Entity]) -> None:
        for product in (one for one in products if one.id() not in self._numbers):
            self._numbers[product.id()] = np.fromiter(
                chain(*self._rows.of_product(product).values()), np.int32
            )

    def of(self, products: Sequence[Entity]) -> pa.Table:
        self.prepare(products)
        numbers = [self._numbers[product.id()] for product in products]
        owners = np.repeat(np.arange(len(products), dtype=np.int32), [len(own) for own in numbers])
        used, taken = np.unique(np.concatenate([np.empty(0, np.int32), *numbers]), return_inverse=True)
        rows = map(self._rows.rows.__getitem__, used.tolist())
        columns = [pa.array(column, pa.string()).take(taken) for column in zip(*rows, strict=True)]
        return pa.table([owners, *columns], schema=PROPERTIES) if columns else PROPERTIES.empty_table()


class _Rows:
    """Sets, types and materials are shared by many elements, so each is decoded once."""

    def __init__(self, source: Source, relations: Relations, units: ProjectUnits) -> None:
        self.rows: list[Row] = []
        self._reading = source.reading
        self._faults = source.faults
        self._original_of = source.original_of
        self._relations = relations
        self._units = units
        self._shared: dict[int, RowNumbers] = {}
        self._assemblies: dict[tuple[int, str], RowNumbers] = {}
        self._materials: dict[tuple[int, ...], RowNumbers] = {}
        self._values: dict[int, list[Value]] = {}
        self._attribute_names: dict[str, list[str]] = {}

    def of_product(self, product: Entity) -> RowNumbers:
        # A stair, roof or curtain wall is drawn only through its parts, and its data must not vanish.
        inherited = []
        depths: Counter[str] = Counter()
        for assembly in self._relations.assemblies_of(product):
            title = f"Part of {assembly.is_a()}"
            depths[title] += 1
            inherited.append(self._of_assembly(assembly, title + f" ({depths[title]})" * (depths[title] > 1)))
        return self._join([self._own(product), *inherited])

    def _own(self, product: Entity) -> RowNumbers:
        relations, key = self._relations, product.id()
        kind = relations.type_of(product)
        groups = [(group.is_a(), _name(group), None) for group in relations.groups.get(key, ())]
        own = [
            self._number("Attributes", self._attributes(product)),
            *map(self._once, relations.definitions.get(key, ())),
            self._of_materials(relations.materials_of(product)),
            *map(self._once, relations.classifications.get(key, ())),
            self._number("Groups", groups),
        ]
        return (self._once(kind) if kind else {}) | self._join(own)

    def _join(self, peers: Iterable[RowNumbers]) -> RowNumbers:
        """Where two give one name, both values stay, unless they are the same."""
        joined: RowNumbers = {}
        for numbers in peers:
            if joined.keys().isdisjoint(numbers.keys()):
                joined |= numbers
                continue
            for key, later in numbers.items():
                earlier = joined.get(key, ())
                known = {self.rows[number] for number in earlier}
                joined[key] = (*earlier, *(number for number in later if self.rows[number] not in known))
        return joined

    def _once(self, entity: Entity) -> RowNumbers:
        key = self._original_of(entity)
        if key not in self._shared:
            self._shared[key] = {}
            with self._reading(entity):
                self._shared[key] = self._decode(entity)
        return self._shared[key]

    def _decode(self, entity: Entity) -> RowNumbers:
        if entity.is_a("IfcTypeObject"):
            return self._of_type(entity)
        if entity.is_a().startswith("IfcClassification"):
            return self._number("Classification", [_classification(entity)])
        if entity.is_a("IfcPropertySet"):
            values = self._members(entity[4])
        elif entity.is_a("IfcElementQuantity"):
            values = self._members(entity[5])
        else:
            values = self._attributes(entity)
        return self._number(as_text(entity[2]) or entity.is_a(), values)

    def _of_type(self, kind: Entity) -> RowNumbers:
        shared = (
            *(kind.HasPropertySets or ()),
            *self._relations.definitions.get(kind.id(), ()),
            *self._relations.classifications.get(kind.id(), ()),
        )
        own = self._number("Type", [("Name", _name(kind), None), *self._attributes(kind)])
        return self._join([own, *map(self._once, filter(None, shared))])

    def _of_assembly(self, assembly: Entity, title: str) -> RowNumbers:
        key = assembly.id(), title
        if key not in self._assemblies:
            identity = [("GlobalId", as_text(assembly[0]), None), ("Name", _name(assembly), None)]
            numbers = self._assemblies[key] = self._number(title, identity)
            for (pset, name), own in self._own(assembly).items():
                inherited = f"{title}: {pset}"
                numbers[inherited, name] = tuple(self._add((inherited, *self.rows[row][1:])) for row in own)
        return self._assemblies[key]

    def _of_materials(self, associations: list[Entity]) -> RowNumbers:
        distinct = {association.id(): association for association in associations}
        key = tuple(distinct)
        if key not in self._materials:
            values: list[Value] = []
            uses: list[MaterialUse] = []
            for association in distinct.values():
                with self._reading(association):
                    uses += self._relations.uses_of(association)
                    if name := as_text(name_of_set(association)):
                        values.append(("Set", name, None))
            for position, use in enumerate(uses, 1):
                values += self._of_use(use, "Material" if len(uses) == 1 else f"{use.role} {position}")
            details = [self._of_material(use.material) for use in uses if use.material]
            self._materials[key] = self._join([self._number("Materials", values), *details])
        return self._materials[key]

    def _of_use(self, use: MaterialUse, title: str) -> Iterator[Value]:
        name = _name(use.material)
        yield title, name, None
        if use.name and use.name != name:
            yield f"{title} {'profile' if use.role == 'Profile' else 'name'}", as_text(use.name), None
        if use.thickness is not None:
            yield f"{title} thickness", as_text(use.thickness), self._units.symbol_for("IfcLengthMeasure")
        if use.fraction is not None:
            yield f"{title} fraction", as_text(use.fraction), None

    def _of_material(self, material: Entity) -> RowNumbers:
        sets = []
        with self._reading(material):
            for pset in self._relations.material_sets.get(material.id(), ()):
                members = optional(pset, "Properties") or optional(pset, "ExtendedProperties")
                values = self._members(members) if members else self._attributes(pset)
                sets.append(self._number(f"Material {_name(material)}: {_name(pset) or pset.is_a()}", values))
        return self._join(sets)

    def _number(self, pset: str, values: Sequence[Value]) -> RowNumbers:
        first = len(self.rows)
        self.rows += [(pset, *value) for value in values]
        numbers: RowNumbers = {(pset, value[0]): (row,) for row, value in enumerate(values, first)}
        if len(numbers) < len(values):
            numbers = dict.fromkeys(numbers, ())
            for row, (name, _, _) in enumerate(values, first):
                numbers[pset, name] += (row,)
        return numbers

    def _add(self, row: Row) -> int:
        self.rows.append(row)
        return len(self.rows) - 1

    def _attributes(self, entity: Entity) -> list[Value]:
        """Those that are plain values, such as Tag, PredefinedType or OverallHeight."""
        kind = entity.is_a()
        if kind not in self._attribute_names:
            self._attribute_names[kind] = [entity.attribute_name(index) for index in range(len(entity))]
        return [
            (name, as_text(value), None)
            for index, name in enumerate(self._attribute_names[kind])
            if name not in _COLUMNS_OF_THEIR_OWN
            and isinstance(value := entity[index], str | int | float)
            and value != ""
        ]

    def _members(self, members: Sequence[Entity] | None) -> list[Value]:
        values: list[Value] = []
        for member in filter(None, members or ()):
            key = self._original_of(member)
            if key not in self._values:
                self._values[key] = []  # ends a complex property that contains itself
                try:  # `reading` costs too much for each of a million properties
                    self._values[key] = self._read_plain(member) or list(self._read(member))
                except MALFORMED:
                    self._faults.append(label(member))
            values += self._values[key]
        return values

    def _read_plain(self, member: Entity) -> list[Value] | None:
        """Nearly all are of these two kinds. `get_argument` takes half as long as an index."""
        kind, attribute = member.is_a(), member.get_argument
        if kind == "IfcPropertySingleValue":
            value = attribute(2)
            unit = self._unit(attribute(3), value)
            if isinstance(value, ifcopenshell.entity_instance) and not value.id():
                value = value.get_argument(0)
        elif kind.startswith("IfcQuantity"):
            value, stated = attribute(3), attribute(2)
            unit = self._units.symbol_for(kind) if stated is None else symbol(stated)
        else:
            return None
        return [(as_text(attribute(0)) or "", as_text(value), unit)]

    def _read(self, member: Entity) -> Iterator[Value]:
        kind, name = member.is_a(), as_text(member[0]) or ""
        if kind in ("IfcPropertyEnumeratedValue", "IfcPropertyListValue"):
            values = member[2] or (None,)
            yield name, as_text(member[2]), self._unit(optional(member, "Unit"), values[0])
        elif kind == "IfcPropertyBoundedValue":
            for bound in ("LowerBoundValue", "UpperBoundValue", "SetPointValue"):
                if (value := optional(member, bound)) is not None:
                    yield f"{name}.{bound}", as_text(value), self._unit(member.Unit, value)
        elif kind == "IfcPropertyTableValue":
            pairs = zip(member.DefiningValues or (), member.DefinedValues or (), strict=False)
            yield name, "; ".join(f"{as_text(given)}: {as_text(value)}" for given, value in pairs), None
        elif kind == "IfcPropertyReferenceValue":
            yield name, as_text(member.PropertyReference), None
        elif kind in ("IfcComplexProperty", "IfcPhysicalComplexQuantity"):
            inner = self._members(member[3 if kind == "IfcComplexProperty" else 2])
            yield from ((f"{name}.{inner_name}", text, unit) for inner_name, text, unit in inner)

    def _unit(self, stated: Entity | None, measure: Any) -> str | None:
        if stated is not None:
            return symbol(stated)
        return self._units.symbol_for(measure.is_a()) if hasattr(measure, "is_a") else None


def _classification(reference: Entity) -> Value:
    code = optional(reference, "Identification") or optional(reference, "ItemReference")
    system = reference
    for _ in range(16):
        system = optional(system, "ReferencedSource") or system
    text = " ".join(filter(None, (as_text(code), _name(reference))))
    return _name(system) or "Reference", text or as_text(optional(reference, "Location")), None


def _name(entity: Entity | None) -> str | None:
    return as_text(optional(entity, "Name"))
