"""The jobs that a file's products need, each once, and the parts that they leave to draw."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hss_assets.bim.ifc.bodies import Bodies, Item, Opening
from hss_assets.bim.ifc.jobs import Job, Mesh, StepWriter
from hss_assets.bim.ifc.kernels import tessellate
from hss_assets.bim.ifc.matrices import Matrices, is_rigid
from hss_assets.bim.ifc.patches import split_by_colour
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.repainting import repaint
from hss_assets.bim.ifc.rewriting import Rewriter
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source
from hss_assets.bim.ifc.styles import Colour, Styles
from hss_assets.bim.ifc.swallowed import is_swallowed
from hss_assets.bim.ifc.units import ProjectUnits


@dataclass(frozen=True)
class Part:
    job: int
    matrix: np.ndarray
    colour: Colour | None


@dataclass(frozen=True)
class _Cut:
    """What it takes to check and colour a solid whose openings a kernel has cut."""

    tools: list[tuple[int, np.ndarray]]  # the jobs of its openings' solids, and their places
    patches: list[tuple[int, Colour | None]]  # none, if it has one colour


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

    def mesh(self, *, fast: bool) -> None:
        def run(jobs: list[Job]) -> list[Mesh | None]:
            return tessellate(self._source, self._step, self._rewriter, jobs, self._unit_m, fast=fast)

        self.shapes = run(self._jobs)
        empty = [number for number in self._cuts if self.shapes[number] is None]
        uncut = run([Job(self._jobs[n].item, self._jobs[n].source) for n in empty]) if empty else []
        solids = {number: self.shapes[number] for number in self._cuts}
        solids |= {
            number: self._stretched(mesh, number) for number, mesh in zip(empty, uncut, strict=True) if mesh
        }
        for number, solid in solids.items():
            placed = [(self.shapes[job], matrix) for job, matrix in self._cuts[number].tools]
            tools = [mesh.moved(matrix, self._unit_m) for mesh, matrix in placed if mesh]
            if solid and tools and is_swallowed(solid, tools):
                self._swallowed.add(number)

    def left_of(self, part: Part) -> list[Part]:
        """What its openings leave of a part, in the colours of its faces."""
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

    def _stretched(self, mesh: Mesh, number: int) -> Mesh:
        stretch = self._jobs[number].stretch
        return mesh if stretch is None else mesh.moved(stretch, self._unit_m)

    def _whole(self, item: Item, placement: np.ndarray) -> list[Part]:
        key = item.entity.id()
        if key not in self._uncut:
            patches = split_by_colour(item.entity, self._styles, self._step)
            self._uncut[key] = [(self._add(job), colour) for job, colour in patches]
        return [Part(job, placement @ item.matrix, colour) for job, colour in self._uncut[key]]

    def _cut(self, item: Item, placement: np.ndarray, openings: list[Opening]) -> Part:
        patches = split_by_colour(item.entity, self._styles, self._step)
        stretch = None if is_rigid(item.matrix) else item.matrix
        frame = placement @ item.matrix if stretch is None else placement
        back = np.linalg.inv(frame)
        moved = tuple(Opening(opening.items, back @ opening.matrix) for opening in openings)
        number = self._add(Job(item.entity.id(), item.entity, moved, stretch))
        coloured = [(self._add(job), colour) for job, colour in patches] if len(patches) > 1 else []
        self._cuts[number] = _Cut([tool for opening in moved for tool in self._tools_of(opening)], coloured)
        return Part(number, frame, None if coloured else patches[0][1])

    def _tools_of(self, opening: Opening) -> list[tuple[int, np.ndarray]]:
        tools = []
        for key in opening.items:
            with suppress(*MALFORMED):
                for solid in self._bodies.solids_of(self._source.file.by_id(key)):
                    own = solid.entity.id()
                    if own not in self._tools:
                        self._tools[own] = self._add(Job(own, solid.entity))
                    tools.append((self._tools[own], opening.matrix @ solid.matrix))
        return tools

    def _add(self, job: Job) -> int:
        self._jobs.append(job)
        return len(self._jobs) - 1
