"""Everything that a file says about its elements, as rows of set, name, value and unit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hss_assets.bim.ifc.materials import flatten
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import Entity
from hss_assets.bim.ifc.units import ProjectUnits, symbol
from hss_assets.bim.model import PROPERTIES

Row = tuple[str, str, str | None, str | None]
Value = tuple[str, str | None, str | None]
"""Name, text and unit."""
RowNumbers = dict[tuple[str, str, int], int]
"""By set, name and how often that name came before it in the set: names do repeat."""

_COLUMNS_OF_THEIR_OWN = {"GlobalId", "Name"}


def read_properties(products: Sequence[Entity], relations: Relations, units: ProjectUnits) -> pa.Table:
    rows = _Rows(relations, units)
    numbers = [np.fromiter(rows.of_product(product).values(), np.int32) for product in products]
    owners = np.repeat(np.arange(len(products), dtype=np.int32), [len(own) for own in numbers])
    taken = pa.array(np.concatenate([np.empty(0, np.int32), *numbers]))
    columns = [pa.array(column, pa.string()).take(taken) for column in zip(*rows.rows, strict=True)]
    return pa.table([owners, *columns], schema=PROPERTIES) if columns else PROPERTIES.empty_table()


class _Rows:
    """Sets, types and materials are shared by many elements, so each is decoded once."""

    def __init__(self, relations: Relations, units: ProjectUnits) -> None:
        self.rows: list[Row] = []
        self._relations = relations
        self._units = units
        self._shared: dict[int, RowNumbers] = {}
        self._values: dict[int, list[Value]] = {}
        self._attribute_names: dict[str, list[str]] = {}

    def of_product(self, product: Entity) -> RowNumbers:
        numbers = self._own(product)
        # A stair, roof or curtain wall is drawn only through its parts, and its data must not vanish.
        for assembly in self._relations.assemblies_of(product):
            numbers = self._once(assembly) | numbers
        return numbers

    def _own(self, product: Entity) -> RowNumbers:
        relations, key = self._relations, product.id()
        numbers = self._number("Attributes", self._attributes(product))
        if kind := relations.type_of(product):
            numbers |= self._once(kind)
        for shared in (
            *relations.definitions.get(key, ()),
            *relations.materials_of(product),
            *relations.classifications.get(key, ()),
        ):
            numbers |= self._once(shared)
        groups = [(group.is_a(), group.Name, None) for group in relations.groups.get(key, ())]
        return numbers | self._number("Groups", groups)

    def _once(self, entity: Entity) -> RowNumbers:
        key = entity.id()
        if key not in self._shared:
            self._shared[key] = self._decode(entity)
        return self._shared[key]

    def _decode(self, entity: Entity) -> RowNumbers:
        if entity.is_a("IfcPropertySet"):
            return self._number(entity[2] or entity.is_a(), self._members(entity[4]))
        if entity.is_a("IfcElementQuantity"):
            return self._number(entity[2] or entity.is_a(), self._members(entity[5]))
        if entity.is_a("IfcPropertySetDefinition"):
            return self._number(entity[2] or entity.is_a(), self._attributes(entity))
        if entity.is_a("IfcTypeObject"):
            return self._of_type(entity)
        if entity.is_a("IfcElement"):
            return self._of_assembly(entity)
        if entity.is_a().startswith("IfcClassification"):
            return self._number("Classification", [_classification(entity)])
        return self._of_materials(entity)

    def _of_type(self, kind: Entity) -> RowNumbers:
        numbers = self._number("Type", [("Name", kind.Name, None), *self._attributes(kind)])
        for shared in (
            *(kind.HasPropertySets or ()),
            *self._relations.definitions.get(kind.id(), ()),
            *self._relations.classifications.get(kind.id(), ()),
        ):
            numbers |= self._once(shared)
        return numbers

    def _of_assembly(self, assembly: Entity) -> RowNumbers:
        label = f"Part of {assembly.is_a()}"
        numbers = self._number(label, [("GlobalId", assembly[0], None), ("Name", assembly[2], None)])
        for (pset, name, repeat), number in self._own(assembly).items():
            inherited = f"{label}: {pset}"
            numbers[inherited, name, repeat] = self._add((inherited, *self.rows[number][1:]))
        return numbers

    def _of_materials(self, association: Entity) -> RowNumbers:
        uses = flatten(association)
        values: list[Value] = []
        numbers: RowNumbers = {}
        for position, use in enumerate(uses, 1):
            label = "Material" if len(uses) == 1 else f"{use.role} {position}"
            name = use.material.Name if use.material else None
            values.append((label, name, None))
            if use.name and use.name != name:
                values.append((f"{label} {'profile' if use.role == 'Profile' else 'name'}", use.name, None))
            if use.thickness is not None:
                unit = self._units.symbol_for("IfcLengthMeasure")
                values.append((f"{label} thickness", _text(use.thickness), unit))
            for pset in self._relations.material_sets.get(use.material.id(), ()) if use.material else ():
                members = getattr(pset, "Properties", None) or getattr(pset, "ExtendedProperties", None)
                numbers |= self._number(
                    f"Material {name}: {getattr(pset, 'Name', None) or pset.is_a()}",
                    self._members(members) if members else self._attributes(pset),
                )
        return self._number("Materials", values) | numbers

    def _number(self, pset: str, values: Sequence[Value]) -> RowNumbers:
        numbers: RowNumbers = {}
        repeats: dict[str, int] = {}
        for name, text, unit in values:
            repeats[name] = repeat = repeats.get(name, -1) + 1
            numbers[pset, name, repeat] = self._add((pset, name, text, unit))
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
            (name, _text(value), None)
            for index, name in enumerate(self._attribute_names[kind])
            if name not in _COLUMNS_OF_THEIR_OWN
            and isinstance(value := entity[index], str | int | float)
            and value != ""
        ]

    def _members(self, members: Sequence[Entity] | None) -> list[Value]:
        values: list[Value] = []
        for member in members or ():
            key = member.id()
            if key not in self._values:
                self._values[key] = []  # ends a complex property that contains itself
                self._values[key] = list(self._read(member))
            values += self._values[key]
        return values

    def _read(self, member: Entity) -> Iterator[Value]:
        kind, name = member.is_a(), member[0] or ""
        if kind == "IfcPropertySingleValue":
            value = member[2]
            yield name, _text(value), self._unit(member[3], value)
        elif kind.startswith("IfcQuantity"):
            yield name, _text(member[3]), self._unit(member[2], member)
        elif kind in ("IfcPropertyEnumeratedValue", "IfcPropertyListValue"):
            values = member[2] or (None,)
            yield name, _text(member[2]), self._unit(getattr(member, "Unit", None), values[0])
        elif kind == "IfcPropertyBoundedValue":
            for bound in ("LowerBoundValue", "UpperBoundValue", "SetPointValue"):
                if (value := getattr(member, bound, None)) is not None:
                    yield f"{name}.{bound}", _text(value), self._unit(member.Unit, value)
        elif kind == "IfcPropertyTableValue":
            pairs = zip(member.DefiningValues or (), member.DefinedValues or (), strict=False)
            yield name, "; ".join(f"{_text(given)}: {_text(value)}" for given, value in pairs), None
        elif kind == "IfcPropertyReferenceValue":
            yield name, _text(member.PropertyReference), None
        elif kind in ("IfcComplexProperty", "IfcPhysicalComplexQuantity"):
            inner = self._members(member[3 if kind == "IfcComplexProperty" else 2])
            yield from ((f"{name}.{inner_name}", text, unit) for inner_name, text, unit in inner)

    def _unit(self, stated: Entity | None, measure: Any) -> str | None:
        if stated is not None:
            return symbol(stated)
        return self._units.symbol_for(measure.is_a()) if hasattr(measure, "is_a") else None


def _classification(reference: Entity) -> Value:
    code = getattr(reference, "Identification", None) or getattr(reference, "ItemReference", None)
    system = reference
    for _ in range(16):
        system = getattr(system, "ReferencedSource", None) or system
    text = " ".join(filter(None, (code, getattr(reference, "Name", None))))
    return getattr(system, "Name", None) or "Reference", text, None


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value + 0.0:.15g}"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, tuple):
        return ", ".join(filter(None, map(_text, value)))
    return (getattr(value, "Name", None) or value.is_a()) if value.id() else _text(value[0])
