"""Work for the kernels, written as IFC.

The fast kernel meshes whole products, in float32 and one colour, and drops without a word an item that it
cannot do. So each item is given to it as a product of its own, at the origin. Repeated items are then meshed
once, each keeps its colour, a missing one is noticed, and placing stays in float64.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import ifcopenshell
import numpy as np

from hss_assets.bim.ifc.bodies import Opening
from hss_assets.bim.ifc.source import MALFORMED, Entity, instances

_REWRITTEN = re.compile(rb"#(\d+)\s*=\s*IFC(?:RIGHTCIRCULAR|SWEPTDISKSOLID)\w*\s*\([^;]*;", re.IGNORECASE)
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
    doubtful: bool = False  # from a kernel that is known to misread such a solid


def references(ids: Iterable[int]) -> str:
    return f"({','.join(f'#{number}' for number in ids)})"


class StepWriter:
    """Records to add to a file."""

    def __init__(self, file: ifcopenshell.file) -> None:
        self._file = file
        self._last_id = file.get_max_id()
        self._opening_tail = "" if file.schema == "IFC2X3" else ",$"
        self.records: list[str] = []
        self._origin = self._axes(np.eye(4))
        self._placement = self.add(f"IFCLOCALPLACEMENT($,#{self._origin})")
        contexts = file.by_type("IfcGeometricRepresentationContext", include_subtypes=False)
        self._context = next(
            (context.id() for context in contexts if str(context.ContextType).lower() == "model"), None
        ) or self.add(f"IFCGEOMETRICREPRESENTATIONCONTEXT($,'Model',3,1.E-5,#{self._origin},$)")
        self._rewritten = dict(self._rewrite())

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
        up = self._direction((0, 0, 1))
        rod = self.add(
            f"IFCEXTRUDEDAREASOLID(#{self._circle(length / 10)},#{self._origin},#{up},{_real(length)})"
        )
        return self._product("IFCBUILDINGELEMENTPROXY", self._placement, [rod], ",$")

    def rewrite_solids(self, text: bytes) -> bytes:
        """Those that the kernels miss or misread become others that they know, under the same ids."""
        if not self._rewritten:
            return text
        return _REWRITTEN.sub(lambda found: self._rewritten.get(int(found[1]), found[0]), text)

    def extract(self, jobs: Iterable[Job]) -> bytes:
        """A file with only the records that these jobs need."""
        file = self._file
        roots = instances(file, "IfcProject", "IfcUnitAssignment", "IfcGeometricRepresentationContext")
        for job in jobs:
            roots += [job.source, *(file.by_id(item) for opening in job.openings for item in opening.items)]
        distinct = {root.id(): root for root in roots}.values()
        needed = {record.id(): record for root in distinct for record in file.traverse(root) if record.id()}
        data = "".join(f"{record.to_string()};\n" for record in needed.values())
        return self.rewrite_solids(_FILE.format(schema=file.schema_identifier, data=data).encode())

    def _rewrite(self) -> Iterator[tuple[int, bytes]]:
        for kinds, rewrite in (
            (("IfcRightCircularCylinder", "IfcRightCircularCone"), self._as_extrusion),
            (("IfcSweptDiskSolid",), _as_plain_pipe),
        ):
            for solid in instances(self._file, *kinds):
                with suppress(*MALFORMED):
                    yield solid.id(), rewrite(solid)

    def _as_extrusion(self, solid: Entity) -> bytes:
        """Neither kernel knows CSG cylinders and cones."""
        position, height, radius = solid
        shared = f"#{self._circle(radius)},#{position.id()},#{self._direction((0, 0, 1))},{_real(height)}"
        if solid.is_a("IfcRightCircularCylinder"):
            return f"#{solid.id()}=IFCEXTRUDEDAREASOLID({shared});".encode()
        return f"#{solid.id()}=IFCEXTRUDEDAREASOLIDTAPERED({shared},#{self._circle(radius / 500)});".encode()

    def _circle(self, radius: float) -> int:
        centre = self.add(f"IFCAXIS2PLACEMENT2D(#{self._point((0, 0))},$)")
        return self.add(f"IFCCIRCLEPROFILEDEF(.AREA.,$,#{centre},{_real(radius)})")

    def _product(self, kind: str, placement: int, items: Iterable[int], tail: str) -> int:
        shape = self.add(f"IFCPRODUCTDEFINITIONSHAPE($,$,(#{self._body(items)}))")
        return self.add(f"{kind}('{shape:022}',$,$,$,$,#{placement},#{shape},${tail})")

    def _body(self, items: Iterable[int]) -> int:
        return self.add(f"IFCSHAPEREPRESENTATION(#{self._context},'Body','SolidModel',{references(items)})")

    def _stretched(self, item: int, matrix: np.ndarray) -> int:
        x, y, z = (self._direction(axis) for axis in matrix[:3, :3].T)
        scale_x, scale_y, scale_z = map(_real, np.linalg.norm(matrix[:3, :3], axis=0))
        operator = self.add(
            "IFCCARTESIANTRANSFORMATIONOPERATOR3DNONUNIFORM"
            f"(#{x},#{y},#{self._point(matrix[:3, 3])},{scale_x},#{z},{scale_y},{scale_z})"
        )
        source = self.add(f"IFCREPRESENTATIONMAP(#{self._origin},#{self._body([item])})")
        return self.add(f"IFCMAPPEDITEM(#{source},#{operator})")

    def _axes(self, matrix: np.ndarray) -> int:
        x, _, z, origin = matrix[:3].T.tolist()
        return self.add(
            f"IFCAXIS2PLACEMENT3D(#{self._point(origin)},#{self._direction(z)},#{self._direction(x)})"
        )

    def _point(self, coordinates: Iterable[float]) -> int:
        return self.add(f"IFCCARTESIANPOINT(({','.join(map(_real, coordinates))}))")

    def _direction(self, ratios: Iterable[float]) -> int:
        return self.add(f"IFCDIRECTION(({','.join(map(_real, ratios))}))")


def _as_plain_pipe(solid: Entity) -> bytes:
    """Neither kernel knows the polygonal kind. Exporters count a whole path as 0 to 1, or to its length, or
    to its number of segments, so one that is swept from its start is swept to its end, as IfcOpenShell does.
    """
    path, *numbers = (solid[index] for index in range(5))
    if not numbers[2] and path.is_a("IfcBoundedCurve"):
        numbers[2:] = None, None
    listed = ",".join("$" if number is None else _real(number) for number in numbers)
    return f"#{solid.id()}=IFCSWEPTDISKSOLID(#{path.id()},{listed});".encode()


def _real(value: float) -> str:
    return f"{value:.12f}"
