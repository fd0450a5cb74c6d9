"""Work for the kernels, written as IFC.

The fast kernel meshes whole products, in float32 and one colour, and drops without a word an item that it
cannot do. So each item is given to it as a product of its own, at the origin. Repeated items are then meshed
once, each keeps its colour, a missing one is noticed, and placing stays in float64.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import ifcopenshell
import numpy as np

from hss_assets.bim.ifc.bodies import Opening
from hss_assets.bim.ifc.source import Entity, instances

_FILE = (
    "ISO-10303-21;\nHEADER;\nFILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\n"
    "FILE_SCHEMA(('{schema}'));\nENDSEC;\nDATA;\n{data}ENDSEC;\nEND-ISO-10303-21;\n"
)


@dataclass(frozen=True)
class Job:
    item: int  # a STEP id
    source: Entity  # that item, or the one that it is a part of
    openings: tuple[Opening, ...] = ()  # placed in the coordinates that the job is meshed in
    stretch: np.ndarray | None = None  # a scaling or mirroring that must come before the openings are cut


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # (n, 3), metres
    triangles: np.ndarray  # (m, 3)

    def moved(self, matrix: np.ndarray, unit_m: float) -> "Mesh":
        """By a matrix in the file's unit."""
        return Mesh(self.vertices @ matrix[:3, :3].T + matrix[:3, 3] * unit_m, self.triangles)


def references(ids: Iterable[int]) -> str:
    return f"({','.join(f'#{number}' for number in ids)})"


class StepWriter:
    """Records to add to a file."""

    def __init__(self, file: ifcopenshell.file) -> None:
        self._file = file
        self._last_id = file.get_max_id()
        self._opening_tail = "" if file.schema == "IFC2X3" else ",$"
        self.point_list_tail = "" if file.schema == "IFC4" else ",$"
        self.records: list[str] = []
        self._origin = self._axes(np.eye(4))
        self._placement = self.add(f"IFCLOCALPLACEMENT($,#{self._origin})")
        contexts = file.by_type("IfcGeometricRepresentationContext", include_subtypes=False)
        self._context = next(
            (context.id() for context in contexts if str(context.ContextType).lower() == "model"), None
        ) or self.add(f"IFCGEOMETRICREPRESENTATIONCONTEXT($,'Model',3,1.E-5,#{self._origin},$)")

    def add(self, record: str) -> int:
        self._last_id += 1
        self.records.append(f"#{self._last_id}={record};\n")
        return self._last_id

    def add_product(self, job: Job) -> int:
        item = job.item if job.stretch is None else self._stretched(job.item, job.stretch)
        product = self._product("IFCBUILDINGELEMENTPROXY", self._placement, [item], ",$")
        for opening in job.openings:
            placement = self.add(f"IFCLOCALPLACEMENT($,#{self._axes(opening.matrix)})")
            void = self._product("IFCOPENINGELEMENT", placement, opening.items, self._opening_tail)
            self.add(f"IFCRELVOIDSELEMENT('{self._last_id:022}',$,$,$,#{product},#{void})")
        return product

    def add_upright_rod(self, length: float) -> int:
        up = self.direction((0, 0, 1))
        rod = self.add(
            f"IFCEXTRUDEDAREASOLID(#{self.circle(length / 10)},#{self._origin},#{up},{real(length)})"
        )
        return self._product("IFCBUILDINGELEMENTPROXY", self._placement, [rod], ",$")

    def extract(self, jobs: Iterable[Job]) -> bytes:
        """A file with only the records that these jobs need."""
        file = self._file
        roots = instances(file, "IfcProject", "IfcUnitAssignment", "IfcGeometricRepresentationContext")
        for job in jobs:
            roots += [job.source, *(file.by_id(item) for opening in job.openings for item in opening.items)]
        distinct = {root.id(): root for root in roots}.values()
        needed = {record.id(): record for root in distinct for record in file.traverse(root) if record.id()}
        data = "".join(f"{record.to_string()};\n" for record in needed.values())
        return _FILE.format(schema=file.schema_identifier, data=data).encode()

    def circle(self, radius: float) -> int:
        centre = self.add(f"IFCAXIS2PLACEMENT2D(#{self.point((0, 0))},$)")
        return self.add(f"IFCCIRCLEPROFILEDEF(.AREA.,$,#{centre},{real(radius)})")

    def _product(self, kind: str, placement: int, items: Iterable[int], tail: str) -> int:
        shape = self.add(f"IFCPRODUCTDEFINITIONSHAPE($,$,(#{self._body(items)}))")
        return self.add(f"{kind}('{shape:022}',$,$,$,$,#{placement},#{shape},${tail})")

    def _body(self, items: Iterable[int]) -> int:
        return self.add(f"IFCSHAPEREPRESENTATION(#{self._context},'Body','SolidModel',{references(items)})")

    def _stretched(self, item: int, matrix: np.ndarray) -> int:
        x, y, z = (self.direction(axis) for axis in matrix[:3, :3].T)
        scale_x, scale_y, scale_z = map(real, np.linalg.norm(matrix[:3, :3], axis=0))
        operator = self.add(
            "IFCCARTESIANTRANSFORMATIONOPERATOR3DNONUNIFORM"
            f"(#{x},#{y},#{self.point(matrix[:3, 3])},{scale_x},#{z},{scale_y},{scale_z})"
        )
        source = self.add(f"IFCREPRESENTATIONMAP(#{self._origin},#{self._body([item])})")
        return self.add(f"IFCMAPPEDITEM(#{source},#{operator})")

    def _axes(self, matrix: np.ndarray) -> int:
        x, _, z, origin = matrix[:3].T.tolist()
        return self.add(
            f"IFCAXIS2PLACEMENT3D(#{self.point(origin)},#{self.direction(z)},#{self.direction(x)})"
        )

    def point(self, coordinates: Iterable[float]) -> int:
        return self.add(f"IFCCARTESIANPOINT(({','.join(map(real, coordinates))}))")

    def direction(self, ratios: Iterable[float]) -> int:
        return self.add(f"IFCDIRECTION(({','.join(map(real, ratios))}))")


def real(value: float) -> str:
    return f"{value:.12f}"
