"""An IFC file as data: every element, drawn or not, with its place, its quantities and its systems."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hss_assets.bim.data import tables
from hss_assets.bim.data.assemblies import Role, Shares, Takeoff, below, count_once, parts_by_whole
from hss_assets.bim.data.measures import Form, measure, with_unions
from hss_assets.bim.data.tables import INSIDE, MOUNTED, NOWHERE, ModelData, pick, table_of
from hss_assets.bim.ifc.bodies import is_air, is_void
from hss_assets.bim.ifc.geometry import Geometry
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.properties import Properties
from hss_assets.bim.ifc.quantities import Quantities, form_of
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source, as_text, optional
from hss_assets.bim.ifc.spatial import Structure, sources_of
from hss_assets.bim.ifc.systems import read_connections, read_system_members
from hss_assets.bim.ifc.units import ProjectUnits

_AROUND_ROOMS = (
    "IfcWall", "IfcCurtainWall", "IfcSlab", "IfcRoof", "IfcDoor", "IfcWindow", "IfcPlate", "IfcFooting",
    "IfcPile", "IfcBuildingElementPart", "IfcReinforcingElement", "IfcVirtualElement", "IfcFeatureElement",
    "IfcGeographicElement",
)  # fmt: skip
_INSERTS = ("IfcReinforcingElement", "IfcFastener", "IfcMechanicalFastener", "IfcDiscreteAccessory")


@dataclass(frozen=True)
class _Class:
    form: Form
    reach: int
    is_matter: bool
    is_filling: bool


def read_data(
    source: Source,
    relations: Relations,
    matrices: Matrices,
    units: ProjectUnits,
    geometry: Geometry,
    properties: Properties,
    quantities: Quantities,
) -> ModelData:
    """The objects are its elements but for openings, and whatever else is drawn, such as the terrain."""
    element_rows = {product.id(): row for row, product in enumerate(geometry.products)}
    undrawn = [
        element
        for element in source.file.by_type("IfcElement")
        if element.id() not in element_rows and not is_void(element)
    ]
    objects = sorted([*geometry.products, *undrawn], key=lambda product: product.id())
    structure = Structure(source, relations, geometry.spaces)
    elements = np.array([element_rows.get(product.id(), -1) for product in objects], np.int32)
    parents = _parents(objects, relations)
    places = np.array([structure.rows_of(product) for product in objects], np.int32).reshape(-1, 3)
    names_rooms = bool((places[:, 2] >= 0).any())
    samples = {product.is_a(): product for product in objects}
    known = {name: _class_of(sample, names_rooms) for name, sample in samples.items()}
    classes = [known[product.is_a()] for product in objects]
    takeoff = _take_off(objects, classes, elements, parents, geometry, quantities, relations, units.length_m)

    origins = np.full((len(objects), 3), np.nan)
    for row in np.flatnonzero(elements < 0).tolist():
        if classes[row].reach == MOUNTED:
            origins[row] = _origin(objects[row], matrices) * units.length_m
    columns = [
        [as_text(product[0]) for product in objects],
        [product.is_a() for product in objects],
        [as_text(product[2]) for product in objects],
        [as_text(optional(relations.type_of(product), "Name")) for product in objects],
        [relations.storey_of(product) for product in objects],
        *(elements, parents, *places.T, *takeoff.values.T),
        *sources_of(takeoff.values, takeoff.is_stated).T.tolist(),
        [one.reach for one in classes],
        *origins.T,
    ]
    arrays = [
        pa.array(own, one.type, from_pandas=True) for own, one in zip(columns, tables.OBJECTS, strict=True)
    ]
    materials = [
        (row, material, share * takeoff.values[row, 2])
        for row, shares in enumerate(takeoff.shares)
        for material, share in shares.items()
    ]
    storeys = [storey for storey in structure.storeys if storey.id() not in element_rows]
    described = [*undrawn, *geometry.spaces, *storeys]
    _blame_repeated([*geometry.products, *described], relations)
    return ModelData(
        pa.table(arrays, schema=tables.OBJECTS),
        structure.building_table(),
        structure.storey_table(matrices, units.length_m, quantities),
        structure.space_table(geometry.space_meshes, matrices, units, quantities),
        table_of(materials, tables.MATERIALS),
        read_system_members(source, relations, [*objects, *geometry.spaces]),
        read_connections(source, relations),
        _by_global_id(properties.of(described), described),
    )


def _class_of(sample: Entity, names_rooms: bool) -> _Class:
    """A file that names the rooms of its contents has left its stairs and beams out of them on purpose."""

    def is_any(*kinds: str) -> bool:
        return any(map(sample.is_a, kinds))

    is_element = is_any("IfcElement", "IfcProxy")
    is_fabric = is_any("IfcBuildingElement", "IfcBuiltElement") and not is_any("IfcBuildingElementProxy")
    if not is_element or is_any(*_AROUND_ROOMS) or (is_fabric and names_rooms):
        reach = NOWHERE
    else:
        reach = INSIDE if is_fabric or is_any("IfcFlowSegment", "IfcFlowFitting") else MOUNTED
    is_matter = is_element and not is_any("IfcVirtualElement")
    return _Class(form_of(sample), reach, is_matter, is_any("IfcDoor", "IfcWindow"))


def _parents(objects: Sequence[Entity], relations: Relations) -> np.ndarray:
    """The members of a circle have none."""
    rows = {product.id(): row for row, product in enumerate(objects) if product.is_a("IfcElement")}
    parents = np.full(len(objects), -1, np.int32)
    for key, row in rows.items():
        if parent := relations.parent_of(objects[row]):
            parents[row] = -1 if key in relations.circular else rows.get(parent.id(), -1)
    return parents


def _take_off(
    objects: Sequence[Entity],
    classes: Sequence[_Class],
    elements: np.ndarray,
    parents: np.ndarray,
    geometry: Geometry,
    quantities: Quantities,
    relations: Relations,
    unit_m: float,
) -> Takeoff:
    wholes, roles = _assemblies(objects, parents, relations)
    forms = []
    for row in range(len(objects)):
        host = row
        while roles[host] != Role.ELEMENT:
            host = wholes[host]
        forms.append(classes[host].form)
    computed = _measure(geometry, elements, np.array(forms, np.int8), wholes, roles)
    stated = np.full_like(computed, np.nan)
    shares: list[Shares] = []
    for row, (product, kind, form) in enumerate(zip(objects, classes, forms, strict=True)):
        if not kind.is_matter or is_air(product, relations):
            computed[row] = np.nan
            shares.append({})
            continue
        if kind.is_filling:
            sizes = product.OverallWidth, product.OverallHeight
            is_given = all(isinstance(size, int | float) and size > 0 for size in sizes)
            computed[row, 1] = math.prod(sizes) * unit_m**2 if is_given else np.nan
        elif form >= Form.WALL and np.isnan(computed[row, 1]):
            computed[row, 1] = computed[row, 2] / quantities.thickness_m(product)
        elif length_m := geometry.swept_m.get(product.id()):
            computed[row, 0] = length_m
        stated[row] = quantities.stated(product, form, computed[row].tolist())
        shares.append(quantities.shares(product))
    takeoff = Takeoff(np.where(np.isnan(stated), computed, stated), ~np.isnan(stated), shares)
    count_once(takeoff, wholes, roles)
    return takeoff


def _assemblies(
    objects: Sequence[Entity], parents: np.ndarray, relations: Relations
) -> tuple[list[int], list[Role]]:
    """Each object's whole and its role there. One that is only attached to its parent has the whole -1."""
    children = parts_by_whole(parents.tolist())

    def is_insert(row: int) -> bool:
        """A cage of bars is one too."""
        is_cage = row in children and objects[row].is_a("IfcElementAssembly")
        leaves = [one for one in below(row, children) if one not in children] if is_cage else [row]
        return all(any(map(objects[one].is_a, _INSERTS)) for one in leaves)

    wholes, roles = [-1] * len(objects), [Role.ELEMENT] * len(objects)
    for parent, rows in children.items():
        is_host = not is_insert(parent)
        for row in rows:
            kind, is_nested = objects[row].is_a(), objects[row].id() not in relations.wholes
            # As a tap is attached to its basin, and a bar to the concrete around it.
            if (is_nested and kind != objects[parent].is_a()) or (is_host and is_insert(row)):
                continue
            wholes[row] = parent
            if is_nested and kind in ("IfcCableSegment", "IfcFlowSegment"):
                roles[row] = Role.CORE if _is_cable(objects[row], relations) else Role.ELEMENT
            elif kind == "IfcBuildingElementPart" or (is_nested and form_of(objects[row]) >= Form.WALL):
                roles[row] = Role.PIECE
    return wholes, roles


def _is_cable(segment: Entity, relations: Relations) -> bool:
    """In IFC2x3 only a segment's type tells a pipe from a cable."""
    kind = relations.type_of(segment)
    return segment.is_a("IfcCableSegment") or kind is None or kind.is_a("IfcCableSegmentType")


def _measure(
    geometry: Geometry, elements: np.ndarray, forms: np.ndarray, wholes: list[int], roles: list[Role]
) -> np.ndarray:
    """An element that is drawn only in pieces has the length and the side of them all together."""
    parts_of = parts_by_whole(wholes)
    is_whole = (elements >= 0) & ~np.isin(elements, geometry.incomplete)
    unions = {}
    for whole, parts in parts_of.items():
        if elements[whole] < 0 and len(parts) > 1 and all(roles[part] == Role.PIECE for part in parts):
            pieces = [row for row in below(whole, parts_of) if elements[row] >= 0 or row not in parts_of]
            if forms[whole] != Form.BODY and is_whole[pieces].all():
                unions[whole] = elements[pieces].tolist()
    rows = np.array(list(unions), np.int64)
    by_element = np.zeros(len(geometry.products), np.int8)
    by_element[elements[elements >= 0]] = forms[elements >= 0]
    found = measure(with_unions(geometry.meshes, list(unions.values())), np.append(by_element, forms[rows]))
    computed = pick(found, np.where(is_whole, elements, -1), np.nan)
    lengths, areas, _ = found[len(by_element) :].T
    # A bar's surface would include the faces where its pieces meet.
    computed[rows, 0], computed[rows, 1] = lengths, np.where(forms[rows] >= Form.WALL, areas, np.nan)
    return computed


def _origin(product: Entity, matrices: Matrices) -> np.ndarray:
    """NaN at the origin of what it is placed in, which is where exporters put what has no place."""
    with suppress(*MALFORMED):
        if matrices.of(product.ObjectPlacement.RelativePlacement)[:2, 3].any():
            return matrices.of(product.ObjectPlacement)[:3, 3]
    return np.full(3, np.nan)


def _blame_repeated(products: Sequence[Entity], relations: Relations) -> None:
    ids = [as_text(product[0]) for product in products]
    counts = Counter(ids)
    for product, global_id in zip(products, ids, strict=True):
        if not global_id or counts[global_id] > 1:
            relations.blame("Objects with no GlobalId of their own", product)


def _by_global_id(properties: pa.Table, products: Sequence[Entity]) -> pa.Table:
    ids = pa.array([as_text(product[0]) for product in products], pa.string())
    return properties.set_column(0, "global_id", ids.take(properties["element"]))
