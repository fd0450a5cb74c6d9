"""Geometry that both kernels miss or misread, written again as kinds that they know, under the same ids."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import ifcopenshell
import numpy as np
import shapely

from hss_assets.bim.ifc.curves import Curves
from hss_assets.bim.ifc.directrices import SWEEPS_OF_A_PROFILE, Directrices
from hss_assets.bim.ifc.jobs import Job, Mesh, StepWriter, real, references
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.source import MALFORMED, Entity, instances
from hss_assets.bim.ifc.sweeps import Arrays, mesh_extruded_curve, mesh_pipe
from hss_assets.bim.ifc.units import ProjectUnits

_PARTS_OF_A_CURVE = ("IfcCurve", "IfcCompositeCurveSegment")


class Rewriter:
    def __init__(
        self, file: ifcopenshell.file, step: StepWriter, matrices: Matrices, units: ProjectUnits
    ) -> None:
        self._file = file
        self._step = step
        self._matrices = matrices
        self._unit_m = units.length_m
        self._curves = Curves(matrices, units.length_m, units.angle_rad)
        self._directrices = Directrices(file, self._curves)
        self._records: dict[int, bytes] = {}
        self._classes: set[str] = set()
        self.mended: set[int] = set()
        """The STEP ids of what ifclite now gets right, whatever it was made of."""
        self._rewrite(instances(file, "IfcRightCircularCylinder", "IfcRightCircularCone"), self._as_extrusion)
        self._rewrite(instances(file, *SWEEPS_OF_A_PROFILE), self._with_its_stretch)
        self.mended |= self._rewrite(instances(file, "IfcCenterLineProfileDef"), self._as_outline)
        self.mended |= self._rewrite(list(_outlines_with_splines(file)), self._as_polyline)

    def mesh_sweeps(self, jobs: Sequence[Job]) -> dict[int, Mesh]:
        """By their jobs' numbers. A pipe that cuts or is cut is left to the kernels, as facets."""
        pipes = instances(self._file, "IfcSweptDiskSolid")
        sweeps = {sweep.id() for sweep in (*pipes, *instances(self._file, "IfcSurfaceOfLinearExtrusion"))}
        meshes = {
            number: Mesh(arrays[0] * self._unit_m, arrays[1].astype(np.uint32))
            for number, job in enumerate(jobs)
            if job.item in sweeps and not job.openings and (arrays := self._mesh(job.source))
        }
        if pipes:
            in_cuts = {job.item for job in jobs if job.openings}
            in_cuts |= {item for job in jobs for opening in job.openings for item in opening.items}
            for result in self._file.by_type("IfcBooleanResult"):
                in_cuts |= {operand.id() for operand in (result[1], result[2]) if operand}
            self.mended |= self._rewrite([pipe for pipe in pipes if pipe.id() in in_cuts], self._as_facets)
            self.mended |= {jobs[number].item for number in meshes} - in_cuts
        return meshes

    def apply(self, text: bytes) -> bytes:
        if not self._records:
            return text
        record = rf"#(\d+)\s*=\s*(?:{'|'.join(self._classes)})\s*\((?:'[^']*'|[^;'])*;"
        return re.sub(
            record.encode(), lambda found: self._records.get(int(found[1]), found[0]), text, flags=re.I
        )

    def _rewrite(self, entities: list[Entity], rewrite: Callable[[Entity], str | None]) -> set[int]:
        done = set()
        for entity in entities:
            with suppress(*MALFORMED, shapely.GEOSException):
                if record := rewrite(entity):
                    self._records[entity.id()] = f"#{entity.id()}={record};".encode()
                    self._classes.add(entity.is_a())
                    done.add(entity.id())
        return done

    def _mesh(self, item: Entity) -> Arrays | None:
        try:
            if item.is_a("IfcSweptDiskSolid"):
                vertices, triangles = mesh_pipe(item, self._directrices, self._curves, self._unit_m)
            else:
                vertices, triangles = mesh_extruded_curve(item, self._curves, self._matrices)
        except MALFORMED:
            return None
        return (vertices, triangles) if len(triangles) and np.isfinite(vertices).all() else None

    def _as_extrusion(self, solid: Entity) -> str:
        step = self._step
        position, height, radius = solid
        shared = f"#{step.circle(radius)},#{position.id()},#{step.direction((0, 0, 1))},{real(height)}"
        if solid.is_a("IfcRightCircularCylinder"):
            return f"IFCEXTRUDEDAREASOLID({shared})"
        return f"IFCEXTRUDEDAREASOLIDTAPERED({shared},#{step.circle(radius / 500)})"

    def _with_its_stretch(self, sweep: Entity) -> str | None:
        points, is_whole = self._directrices.of(sweep)
        if is_whole:
            return None
        profile, position, reference = (
            f"#{sweep[index].id()}" if sweep[index] else "$" for index in (0, 1, 5)
        )
        path = self._step.add(self._polyline(points))
        return f"{sweep.is_a().upper()}({profile},{position},#{path},$,$,{reference})"

    def _as_outline(self, profile: Entity) -> str:
        points = self._curves.of(profile.Curve).points[:, :2]
        is_ring = np.allclose(points[0], points[-1], rtol=0, atol=profile.Thickness / 1000)
        line = shapely.LinearRing(points[:-1]) if is_ring else shapely.LineString(points)
        sheet = shapely.orient_polygons(
            line.buffer(profile.Thickness / 2, cap_style="flat", join_style="mitre")
        )
        if sheet.is_empty:
            raise ValueError("a profile has no thickness")
        outer, *inner = (
            self._step.add(self._polyline(shapely.get_coordinates(ring)))
            for ring in (sheet.exterior, *sheet.interiors)
        )
        if inner:
            return f"IFCARBITRARYPROFILEDEFWITHVOIDS(.AREA.,$,#{outer},{references(inner)})"
        return f"IFCARBITRARYCLOSEDPROFILEDEF(.AREA.,$,#{outer})"

    def _as_polyline(self, outline: Entity) -> str:
        points = self._curves.of(outline).points[:, :2]
        is_closed = np.allclose(points[0], points[-1], rtol=0, atol=np.ptp(points, axis=0).max() * 1e-5)
        return self._polyline(np.vstack([points[:-1] if is_closed else points, points[0]]))

    def _as_facets(self, pipe: Entity) -> str | None:
        if (arrays := self._mesh(pipe)) is None:
            return None
        add = self._step.add
        corners = np.array([self._step.point(vertex) for vertex in arrays[0].tolist()])
        loops = (add(f"IFCPOLYLOOP({references(triangle)})") for triangle in corners[arrays[1]].tolist())
        faces = [add(f"IFCFACE((#{add(f'IFCFACEOUTERBOUND(#{loop},.T.)')}))") for loop in loops]
        return f"IFCFACETEDBREP(#{add(f'IFCCLOSEDSHELL({references(faces)})')})"

    def _polyline(self, points: np.ndarray) -> str:
        listed = list(map(tuple, points.tolist()))
        ids = {point: self._step.point(point) for point in dict.fromkeys(listed)}
        return f"IFCPOLYLINE({references(ids[point] for point in listed)})"


def _outlines_with_splines(file: ifcopenshell.file) -> Iterator[Entity]:
    waiting, seen = list(file.by_type("IfcBSplineCurve")), set()
    while waiting:
        curve = waiting.pop()
        if curve.id() not in seen:
            seen.add(curve.id())
            users = file.get_inverse(curve)
            if any(user.is_a("IfcArbitraryClosedProfileDef") for user in users):
                yield curve
            waiting += [user for user in users if any(map(user.is_a, _PARTS_OF_A_CURVE))]
