"""The drawn products of a file, as shapes and the coloured parts that use them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hss_assets.bim.ifc.bodies import Bodies, Item, Opening, is_void
from hss_assets.bim.ifc.jobs import Job, Mesh, StepWriter
from hss_assets.bim.ifc.kernels import tessellate
from hss_assets.bim.ifc.matrices import Matrices, is_rigid
from hss_assets.bim.ifc.patches import split_by_colour
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source
from hss_assets.bim.ifc.styles import Colour, Styles
from hss_assets.bim.notices import Notice
from hss_assets.errors import InputError
from hss_assets.tiles.meshes import Meshes
from hss_assets.wording import counted, first_few

_NOT_MESHED = "could not be meshed"
_PARTLY_MESHED = "came out incomplete, since some solids could not be meshed"
_DOUBTFUL = "could be meshed only roughly, and may have the wrong shape"
_NO_BODY = "had only lines, points or a bounding box, and could not be drawn"


@dataclass(frozen=True)
class Geometry:
    products: list[Entity]
    meshes: Meshes
    notices: list[Notice]


@dataclass(frozen=True)
class _Part:
    job: int
    matrix: np.ndarray
    colour: Colour | None


def read_geometry(
    source: Source, relations: Relations, matrices: Matrices, unit_m: float, *, fast: bool
) -> Geometry:
    styles = Styles(source, relations)
    plan = _Plan(source, relations, matrices, styles)
    faults: dict[str, list[Entity]] = defaultdict(list)
    planned: list[tuple[Entity, list[_Part]]] = []
    for product in sorted(source.file.by_type("IfcProduct"), key=lambda product: product.id()):
        try:
            if product.Representation is None or is_void(product):
                continue
            if parts := plan.parts_of(product):
                planned.append((product, parts))
            elif product.is_a("IfcElement") and not _is_drawn_by_others(product):
                faults[_NO_BODY].append(product)
        except MALFORMED:
            faults[_NOT_MESHED].append(product)

    shapes = tessellate(source, plan.step, plan.jobs, unit_m, fast=fast)
    drawn: list[tuple[Entity, list[_Part]]] = []
    for product, parts in planned:
        meshed = [part for part in parts if shapes[part.job]]
        if meshed:
            drawn.append((product, meshed))
        # An opening may rightly cut one solid away altogether.
        if not meshed or any(not shapes[part.job] and not plan.jobs[part.job].openings for part in parts):
            faults[_PARTLY_MESHED if meshed else _NOT_MESHED].append(product)
        elif any(shape.doubtful for part in meshed if (shape := shapes[part.job])):
            faults[_DOUBTFUL].append(product)

    notices = [
        Notice(
            "meshing",
            f"{counted(len(products), 'element')} {fault}: {first_few(list(map(_label, products)))}",
        )
        for fault, products in faults.items()
    ]
    if not drawn and _NOT_MESHED in faults:
        raise InputError(f"has nothing that can be drawn. {' '.join(map(str, notices))}")
    return Geometry([product for product, _ in drawn], _assemble(drawn, shapes, styles, unit_m), notices)


class _Plan:
    """The jobs that the file's products need, each once."""

    def __init__(self, source: Source, relations: Relations, matrices: Matrices, styles: Styles) -> None:
        self.step = StepWriter(source.file)
        self.jobs: list[Job] = []
        self._bodies = Bodies(relations, matrices, styles)
        self._matrices = matrices
        self._styles = styles
        self._uncut: dict[int, list[tuple[int, Colour | None]]] = {}

    def parts_of(self, product: Entity) -> list[_Part]:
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
            parts += [_Part(part.job, part.matrix, part.colour or colour) for part in found]
        return parts

    def _whole(self, item: Item, placement: np.ndarray) -> list[_Part]:
        key = item.entity.id()
        if key not in self._uncut:
            patches = split_by_colour(item.entity, self._styles, self.step)
            self._uncut[key] = [(self._add(job), colour) for job, colour in patches]
        return [_Part(job, placement @ item.matrix, colour) for job, colour in self._uncut[key]]

    def _cut(self, item: Item, placement: np.ndarray, openings: list[Opening]) -> _Part:
        [(whole, colour)] = split_by_colour(item.entity, self._styles, self.step, whole=True)
        stretch = None if is_rigid(item.matrix) else item.matrix
        frame = placement @ item.matrix if stretch is None else placement
        back = np.linalg.inv(frame)
        moved = tuple(Opening(opening.items, back @ opening.matrix) for opening in openings)
        return _Part(self._add(Job(whole.item, whole.source, moved, stretch)), frame, colour)

    def _add(self, job: Job) -> int:
        self.jobs.append(job)
        return len(self.jobs) - 1


def _is_drawn_by_others(element: Entity) -> bool:
    return bool(element.IsDecomposedBy) or element.is_a("IfcVirtualElement")


def _label(product: Entity) -> str:
    return f"{product.is_a()} {product[2]!r} ({product[0]})"


def _assemble(
    drawn: list[tuple[Entity, list[_Part]]], shapes: list[Mesh | None], styles: Styles, unit_m: float
) -> Meshes:
    by_job = {job: mesh for job, mesh in enumerate(shapes) if mesh}
    rows = {job: row for row, job in enumerate(by_job)}
    meshes = list(by_job.values())
    parts = [part for _, own in drawn for part in own]
    first_vertices = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)], dtype=np.uint32)
    matrices = np.array([part.matrix for part in parts]).reshape(-1, 4, 4)
    matrices[:, :3, 3] *= unit_m
    thicknesses: dict[int, float] = {}
    colours = np.array(
        [colour for product, own in drawn for colour in _colour(product, own, by_job, styles, thicknesses)]
    ).reshape(-1, 4)
    return Meshes(
        positions=np.concatenate([np.empty((0, 3)), *(mesh.vertices for mesh in meshes)]),
        triangles=np.concatenate(
            [np.empty((0, 3), np.uint32)]
            + [mesh.triangles + first for mesh, first in zip(meshes, first_vertices, strict=False)]
        ),
        shape_starts=np.cumsum([0, *(len(mesh.triangles) for mesh in meshes)]),
        part_features=np.repeat(np.arange(len(drawn)), [len(own) for _, own in drawn]),
        part_colours=colours,
        feature_ids=np.arange(len(drawn)),
        part_shapes=np.array([rows[part.job] for part in parts], np.int64),
        part_matrices=matrices,
    )


def _colour(
    product: Entity, parts: list[_Part], meshes: dict[int, Mesh], styles: Styles, known: dict[int, float]
) -> list[Colour]:
    """Revit lists a window's materials without saying which solid is the glass, so the shapes must tell."""
    if all(part.colour for part in parts):
        return [part.colour for part in parts if part.colour]
    palette = styles.palette_of(product)
    if palette.pane is None or any(part.colour and part.colour[3] < 1 for part in parts):
        return [part.colour or palette.body for part in parts]
    if len(parts) == 1 and product.is_a("IfcWindow"):
        return [palette.pane]
    for part in parts:
        if part.job not in known:
            known[part.job] = _pane_thickness(meshes[part.job])
    # A door's leaf is a sheet too, but thicker than its glass.
    thickest = min(1.5 * min(known[part.job] for part in parts) + 0.001, 0.1)
    return [part.colour or (palette.pane if known[part.job] <= thickest else palette.body) for part in parts]


def _pane_thickness(mesh: Mesh) -> float:
    """Infinite unless the mesh is a sheet that fills its outline, as a frame does not."""
    size = np.ptp(mesh.vertices, axis=0)
    thin, middle, long = np.argsort(size)
    a, b, c = mesh.vertices[mesh.triangles].transpose(1, 0, 2)
    sides = 2 if size[thin] > 1e-4 else 1
    covered = np.abs(np.cross(b - a, c - a)[:, thin]).sum() / 2 / sides
    is_sheet = size[middle] > 0.15 and covered > 0.7 * size[middle] * size[long]
    return float(size[thin]) if is_sheet else np.inf
