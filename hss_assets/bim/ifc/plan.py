"""The jobs that a file's products need, each once, and the parts that they leave to draw."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import shapely

from hss_assets.bim.data.measures import area_vectors
from hss_assets.bim.ifc.bodies import Bodies, Item, Opening
from hss_assets.bim.ifc.booleans import HalfSpace, operands_of
from hss_assets.bim.ifc.curves import Curves
from hss_assets.bim.ifc.directrices import SWEEPS_OF_A_PROFILE, Directrices
from hss_assets.bim.ifc.jobs import Job, Mesh, StepWriter
from hss_assets.bim.ifc.kernels import tessellate
from hss_assets.bim.ifc.matrices import IDENTITY, Matrices, is_rigid
from hss_assets.bim.ifc.patches import split_by_colour
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.repainting import repaint
from hss_assets.bim.ifc.rewriting import Rewriter
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source
from hss_assets.bim.ifc.styles import Colour, Styles
from hss_assets.bim.ifc.swallowed import are_disjoint, is_swallowed
from hss_assets.bim.ifc.units import ProjectUnits

# Any other profile is round, hollow or rolled, and so is a cross-section.
_OUTLINES = ("IfcRectangleProfileDef", "IfcArbitraryClosedProfileDef", "IfcDerivedProfileDef")
# How many times as long as wide a section is at most, and a run at least.
_SECTION, _RUN = 3, 5


@dataclass(frozen=True)
class Part:
    job: int
    matrix: np.ndarray
    colour: Colour | None


@dataclass
class _Cut:
    """What it takes to check and colour a solid that a kernel has cut."""

    uncut: Job
    tools: list[tuple[int, np.ndarray]] = field(default_factory=list)  # their jobs and their places
    half_spaces: list[HalfSpace] = field(default_factory=list)
    intersected: list[Job] = field(default_factory=list)
    patches: list[tuple[int, Colour | None]] = field(default_factory=list)  # none, if it has one colour


class Plan:
    def __init__(
        self, source: Source, relations: Relations, matrices: Matrices, styles: Styles, units: ProjectUnits
    ) -> None:
        self.shapes: list[Mesh | None] = []
        """By job, once they are meshed."""
        self._source = source
        self._step = StepWriter(source.file)
        self._rewriter = Rewriter(source.file, self._step, matrices, units)
        self._bodies = Bodies(relations, matrices, styles)
        self._matrices = matrices
        self._curves = Curves(matrices, units.length_m, units.angle_rad)
        self._directrices = Directrices(source.file, self._curves)
        self._styles = styles
        self._unit_m = units.length_m
        self._jobs: list[Job] = []
        self._uncut: dict[int, list[tuple[int, Colour | None]]] = {}
        self._tools: dict[int, int] = {}
        self._cuts: dict[int, _Cut] = {}
        self._swallowed: set[int] = set()

    def parts_of(self, product: Entity) -> list[Part]:
        items = self._bodies.items_of(product)
        if not items:
            return []
        placement = self._matrices.of(product.ObjectPlacement)
        if not np.isfinite(placement).all():
            raise ValueError("the placement is not a number")
        openings = self._bodies.openings_of(product)
        parts = []
        for item in items:
            colour = item.colour or self._styles.of_constituent(item.entity, product)
            found = [self._cut(item, placement, openings)] if openings else self._whole(item, placement)
            parts += [Part(part.job, part.matrix, part.colour or colour) for part in found]
        return parts

    def mesh(self, meanwhile: Callable[[], object], *, fast: bool) -> None:
        def run(jobs: list[Job]) -> list[Mesh | None]:
            return tessellate(
                self._source, self._step, self._rewriter, jobs, self._unit_m, fast=fast, meanwhile=meanwhile
            )

        self.shapes = run(self._jobs)
        empty = {number: cut for number, cut in self._cuts.items() if self.shapes[number] is None}
        operands = [job for cut in empty.values() for job in (cut.uncut, *cut.intersected)]
        meshes = dict(zip((job.item for job in operands), run(operands) if empty else (), strict=True))
        for number, cut in self._cuts.items():
            solid = self.shapes[number]
            if solid is None and (uncut := meshes[cut.uncut.item]):
                if any(are_disjoint(uncut, other) for job in cut.intersected if (other := meshes[job.item])):
                    self._swallowed.add(number)
                solid = self._stretched(uncut, number)
            placed = [(self.shapes[job], matrix) for job, matrix in cut.tools]
            tools = [mesh.moved(matrix, self._unit_m) for mesh, matrix in placed if mesh]
            if solid and is_swallowed(solid, tools, cut.half_spaces):
                self._swallowed.add(number)

    def left_of(self, part: Part) -> list[Part]:
        """What its cuts leave of a part, in the colours of its faces."""
        if part.job in self._swallowed:
            return []
        cut, solid = self._cuts.get(part.job), self.shapes[part.job]
        patches = [
            (mesh, colour) for job, colour in (cut.patches if cut else ()) if (mesh := self.shapes[job])
        ]
        if not (solid and patches):
            return [part]
        pieces = []
        for patch, mesh in repaint(solid, [self._stretched(mesh, part.job) for mesh, _ in patches]).items():
            self.shapes.append(mesh)
            pieces.append(Part(len(self.shapes) - 1, part.matrix, patches[patch or 0][1] or part.colour))
        return pieces

    def swept_m(self, part: Part) -> float:
        """How far its section is swept, which the mesh of a stub or a bend does not tell.

        0 if it is no swept section, and NaN if it may be either that or an extruded plan.
        """
        job = self._jobs[part.job] if part.job < len(self._jobs) else None
        if job is None or job.stretch is not None:
            return 0.0
        solid, linear = job.source, part.matrix[:3, :3] * self._unit_m
        with suppress(*MALFORMED):
            if solid.is_a("IfcExtrudedAreaSolid"):
                way = self._matrices.of(solid.Position)[:3, :3] @ solid.ExtrudedDirection[0]
                way = way / np.linalg.norm(way)
                depth_m = float(np.linalg.norm(linear @ way) * solid.Depth)
                if solid.SweptArea.is_a() in _OUTLINES and (mesh := self.shapes[part.job]):
                    return _depth_if_section(mesh, part.matrix[:3, :3], way, depth_m)
                return depth_m
            if any(map(solid.is_a, ("IfcSweptDiskSolid", *SWEEPS_OF_A_PROFILE))):
                steps = np.diff(self._directrices.of(solid)[0], axis=0)
                return float(np.linalg.norm(steps @ linear[:, : steps.shape[1]].T, axis=1).sum())
        return 0.0

    def _stretched(self, mesh: Mesh, number: int) -> Mesh:
        stretch = self._jobs[number].stretch
        return mesh if stretch is None else mesh.moved(stretch, self._unit_m)

    def _whole(self, item: Item, placement: np.ndarray) -> list[Part]:
        key = item.entity.id()
        if key not in self._uncut:
            patches = split_by_colour(item.entity, self._styles, self._step)
            self._uncut[key] = [(self._add(job), colour) for job, colour in patches]
            if item.entity.is_a("IfcBooleanResult"):
                self._cuts[self._uncut[key][0][0]] = self._own_cuts(item.entity)
        return [Part(job, placement @ item.matrix, colour) for job, colour in self._uncut[key]]

    def _cut(self, item: Item, placement: np.ndarray, openings: list[Opening]) -> Part:
        patches = split_by_colour(item.entity, self._styles, self._step)
        stretch = None if is_rigid(item.matrix) else item.matrix
        frame = placement @ item.matrix if stretch is None else placement
        back = np.linalg.inv(frame)
        moved = tuple(Opening(opening.items, back @ opening.matrix) for opening in openings)
        number = self._add(Job(item.entity.id(), item.entity, moved, stretch))
        cut = self._own_cuts(item.entity) if stretch is None else _Cut(_job_of(item.entity))
        cut.tools += [
            tool
            for opening in moved
            for key in opening.items
            for tool in self._tools_of(self._source.file.by_id(key), opening.matrix)
        ]
        cut.patches = [(self._add(job), colour) for job, colour in patches] if len(patches) > 1 else []
        self._cuts[number] = cut
        return Part(number, frame, None if cut.patches else patches[0][1])

    def _own_cuts(self, solid: Entity) -> _Cut:
        try:
            found = operands_of(solid, self._matrices, self._curves, self._unit_m)
        except MALFORMED:
            return _Cut(_job_of(solid))
        tools = [tool for operand in found.subtracted for tool in self._tools_of(operand, IDENTITY)]
        return _Cut(_job_of(found.first), tools, found.half_spaces, list(map(_job_of, found.intersected)))

    def _tools_of(self, item: Entity, matrix: np.ndarray) -> list[tuple[int, np.ndarray]]:
        tools = []
        with suppress(*MALFORMED):
            for solid in self._bodies.solids_of(item):
                own = solid.entity.id()
                if own not in self._tools:
                    self._tools[own] = self._add(_job_of(solid.entity))
                tools.append((self._tools[own], matrix @ solid.matrix))
        return tools

    def _add(self, job: Job) -> int:
        self._jobs.append(job)
        return len(self._jobs) - 1


def _depth_if_section(mesh: Mesh, linear: np.ndarray, way: np.ndarray, depth_m: float) -> float:
    points, along = mesh.vertices @ linear.T, linear @ way / np.linalg.norm(linear @ way)
    if np.linalg.norm(np.ptp(points - np.outer(points @ along, along), axis=0)) <= depth_m:
        return depth_m
    hull = shapely.multipoints(points @ np.linalg.svd(along[None])[2][1:].T).convex_hull
    corners = shapely.get_coordinates(shapely.oriented_envelope(hull))[:3]
    width, length = sorted(np.linalg.norm(np.diff(corners, axis=0), axis=1))
    # The plan of a run that turns a corner is as square as a section, but mostly empty.
    is_full = np.abs(area_vectors(points[mesh.triangles]) @ along).sum() / 2 > 0.7 * hull.area
    if length <= depth_m or (is_full and length <= _SECTION * width):
        return depth_m
    return 0.0 if length >= _RUN * max(width, depth_m) else math.nan


def _job_of(solid: Entity) -> Job:
    return Job(solid.id(), solid)
