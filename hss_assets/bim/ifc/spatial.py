"""A file's buildings, storeys and rooms, and which of them holds each object."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hss_assets.bim.data.measures import Form, measure
from hss_assets.bim.data.tables import BUILDINGS, GROSS_AREA, OUTDOORS, SPACES, STOREYS, table_of
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.quantities import Quantities
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.room_shapes import from_plan, shapes_of
from hss_assets.bim.ifc.source import Entity, Source, as_text, instances, optional
from hss_assets.bim.ifc.units import ProjectUnits
from hss_assets.tiles.meshes import Meshes

_UNSPECIFIC = (None, "NOTDEFINED", "USERDEFINED", "SPACE")


class Structure:
    """In IFC4.3, a bridge, road or railway takes a building's place."""

    def __init__(self, source: Source, relations: Relations, spaces: Sequence[Entity]) -> None:
        facilities = {one.id(): one for one in instances(source.file, "IfcBuilding", "IfcFacility")}
        self.buildings = [facilities[key] for key in sorted(facilities)]
        self.storeys = sorted(source.file.by_type("IfcBuildingStorey"), key=lambda storey: storey.id())
        self.spaces = spaces
        self._source = source
        self._relations = relations
        self._types = {space.id(): self._type_of(space) for space in spaces}
        self._rows = {
            one.id(): (column, row)
            for column, kind in enumerate((self.buildings, self.storeys, spaces))
            for row, one in enumerate(kind)
            if self._types.get(one.id()) != GROSS_AREA
        }

    def rows_of(self, product: Entity) -> list[int]:
        """The nearest building, storey and room that hold it, or -1."""
        rows = [-1, -1, -1]
        for holder in reversed(self._relations.holders_of(product)):
            if found := self._rows.get(holder.id()):
                rows[found[0]] = found[1]
        return rows

    def building_table(self) -> pa.Table:
        return table_of([(as_text(one[0]), _name(one)) for one in self.buildings], BUILDINGS)

    def storey_table(self, matrices: Matrices, unit_m: float, quantities: Quantities) -> pa.Table:
        def height_m(product: Entity) -> float:
            with self._source.reading(product):
                if placement := product.ObjectPlacement:
                    return float(matrices.of(placement)[2, 3] * unit_m)
            return math.nan

        by_building = defaultdict(list)
        for storey in self.storeys:
            by_building[self.rows_of(storey)[0]].append(storey)
        rows = {}
        for building, storeys in by_building.items():
            base_m = np.nan_to_num(height_m(self.buildings[building])) if building >= 0 else 0.0
            placed = np.array([height_m(storey) for storey in storeys])
            stated = np.array([_number(storey.Elevation) for storey in storeys]) * unit_m
            # Some exporters put every storey at the building's origin, and its elements at their full height.
            if np.ptp(placed) < 0.001 < np.ptp(stated):
                placed = placed + stated
            elevations = np.where(np.isnan(stated), placed - base_m, stated).round(6) + 0.0
            heights = np.where(np.isnan(placed), base_m + stated, placed)
            for storey, elevation, z in zip(storeys, elevations, heights, strict=True):
                _, *sizes = quantities.stated(storey, None, [math.nan] * 3)
                rows[storey.id()] = as_text(storey[0]), _name(storey), building, elevation, z, *sizes
        return table_of([rows[key] for key in sorted(rows)], STOREYS)

    def space_table(
        self, meshes: Meshes, matrices: Matrices, units: ProjectUnits, quantities: Quantities
    ) -> pa.Table:
        volumes = measure(meshes, np.full(len(self.spaces), Form.BODY))[:, 2].tolist()
        shapes = shapes_of(meshes)
        rows = []
        for row, space in enumerate(self.spaces):
            shape = shapes.get(row) or from_plan(space, matrices, units)
            if shape.footprint is None:
                self._relations.blame("Rooms with no shape", space)
            computed = [math.nan, shape.area_m2, volumes[row]]
            stated = quantities.stated(space, None, computed)
            is_stated = ~np.isnan(stated)
            values = np.where(is_stated, stated, computed)
            building, storey, parent = self.rows_of(space)
            kind = self._types[space.id()]
            if parent >= 0 and self._types[self.spaces[parent].id()] == OUTDOORS:
                kind, parent = (OUTDOORS, parent) if kind in (*_UNSPECIFIC, OUTDOORS) else (kind, -1)
            names = *map(as_text, (space[0], space[2], space.LongName)), kind
            faces = None if kind == GROSS_AREA else shape.faces
            sizes = (*values[1:], *sources_of(values, is_stated)[1:], shape.low_z, shape.high_z)
            rows.append((*names, parent, building, storey, *sizes, shape.footprint, faces))
        return table_of(rows, SPACES)

    def _type_of(self, space: Entity) -> str | None:
        """IFC2x3 says only whether it is outdoors, so its exporters write GFA as the object's type."""
        said: list[str | None] = []
        with self._source.reading(space):
            kind = self._relations.type_of(space)
            said += map(as_text, (space[9], optional(kind, "PredefinedType")))
            words = {str(word).upper() for word in (space[4], optional(kind, "ElementType"))}
            if GROSS_AREA in words:
                return GROSS_AREA
            if all(one in _UNSPECIFIC for one in said) and (OUTDOORS in words or self._is_external(space)):
                return OUTDOORS
        return next((one for one in said if one not in _UNSPECIFIC), next(filter(None, said), None))

    def _is_external(self, space: Entity) -> bool:
        return any(
            member[0] == "IsExternal" and member[2] is not None and member[2][0] is True
            for pset in self._relations.definitions.get(space.id(), ())
            if pset.is_a() == "IfcPropertySet" and pset[2] == "Pset_SpaceCommon"
            for member in filter(None, pset[4] or ())
        )


def sources_of(values: np.ndarray, is_stated: np.ndarray) -> np.ndarray:
    return np.where(
        np.isnan(values), np.array(None), np.where(is_stated, "stated", "computed").astype(object)
    )


def _name(product: Entity) -> str | None:
    return as_text(product[2] or optional(product, "LongName")) or None


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) else math.nan
