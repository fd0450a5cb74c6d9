"""The elements of a file, as shapes and the coloured parts that use them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hss_assets.bim.ifc.bodies import is_air, is_immaterial
from hss_assets.bim.ifc.jobs import Mesh
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.plan import Part, Plan
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source, describe
from hss_assets.bim.ifc.styles import Colour, Styles
from hss_assets.bim.ifc.units import ProjectUnits
from hss_assets.bim.notices import Notice
from hss_assets.errors import InputError
from hss_assets.tiles.meshes import Meshes
from hss_assets.wording import counted, first_few

_NOT_MESHED = "could not be meshed"
_PARTLY_MESHED = "came out incomplete, since some solids could not be meshed"
_NO_BODY = "had only lines, points or a bounding box, and could not be drawn"
_SWEPT = ("IfcFlowSegment", "IfcReinforcingBar", "IfcTendon")


@dataclass(frozen=True)
class Geometry:
    products: list[Entity]
    meshes: Meshes
    notices: list[Notice]
    incomplete: list[int]
    """Rows of `products` that lack some of their solids."""
    swept_m: dict[int, float]
    """By STEP id, the lengths of the pipes, ducts and bars that are one sweep."""
    spaces: list[Entity]
    space_meshes: Meshes


def read_geometry(
    source: Source,
    relations: Relations,
    matrices: Matrices,
    units: ProjectUnits,
    prepare: Callable[[Sequence[Entity]], object],
    *,
    fast: bool,
) -> Geometry:
    """While they are meshed, `prepare` may be given the products and rooms, to do other work on them."""
    styles = Styles(source, relations)
    plan = Plan(source, relations, matrices, styles, units)
    faults: dict[str, list[Entity]] = defaultdict(list)
    planned: list[tuple[Entity, list[Part]]] = []
    for product in sorted(source.file.by_type("IfcProduct"), key=lambda product: product.id()):
        try:
            if product.Representation is None or is_immaterial(product):
                continue
            if parts := plan.parts_of(product):
                if is_air(product, relations):
                    parts = [part for part in parts if part.colour and part.colour[3] < 1]
                planned.append((product, parts))
            elif product.is_a("IfcElement") and not product.IsDecomposedBy:
                faults[_NO_BODY].append(product)
        except MALFORMED:
            faults[_NOT_MESHED].append(product)

    spaces = sorted(source.file.by_type("IfcSpace"), key=lambda space: space.id())
    rooms: list[list[Part]] = [[] for _ in spaces]
    for space, parts in zip(spaces, rooms, strict=True):
        with suppress(*MALFORMED):
            parts += plan.parts_of(space)

    plan.mesh(cache(lambda: prepare([*(product for product, _ in planned), *spaces])), fast=fast)
    drawn: list[tuple[Entity, list[Part]]] = []
    for product, parts in planned:
        left = [piece for part in parts for piece in plan.left_of(part)]
        meshed = [part for part in left if plan.shapes[part.job]]
        if meshed or not parts:
            drawn.append((product, meshed))
        if len(meshed) < len(left):
            faults[_PARTLY_MESHED if meshed else _NOT_MESHED].append(product)

    notices = [
        Notice(
            "meshing",
            f"{counted(len(products), 'element')} {fault}: {first_few(list(map(describe, products)))}",
        )
        for fault, products in faults.items()
    ]
    if not any(parts for _, parts in drawn) and _NOT_MESHED in faults:
        raise InputError(f"has nothing that can be drawn. {' '.join(map(str, notices))}")
    products = [product for product, _ in drawn]
    meshes = _assemble([parts for _, parts in drawn], plan.shapes, units.length_m)
    thicknesses: dict[int, float] = {}
    colours = [
        one for product, own in drawn for one in _colour(product, own, plan.shapes, styles, thicknesses)
    ]
    partial = {product.id() for product in faults.get(_PARTLY_MESHED, ())}
    whole_rooms = [parts if all(plan.shapes[part.job] for part in parts) else [] for parts in rooms]
    return Geometry(
        products,
        replace(meshes, part_colours=np.array(colours).reshape(-1, 4)),
        notices,
        [row for row, product in enumerate(products) if product.id() in partial],
        {
            product.id(): plan.swept_m(parts[0])
            for product, parts in drawn
            if len(parts) == 1 and any(map(product.is_a, _SWEPT))
        },
        spaces,
        _assemble(whole_rooms, plan.shapes, units.length_m),
    )


def _assemble(drawn: list[list[Part]], shapes: list[Mesh | None], unit_m: float) -> Meshes:
    parts = [part for own in drawn for part in own]
    by_job = {job: mesh for job in sorted({part.job for part in parts}) if (mesh := shapes[job])}
    rows = {job: row for row, job in enumerate(by_job)}
    meshes = list(by_job.values())
    first_vertices = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)], dtype=np.uint32)
    matrices = np.array([part.matrix for part in parts]).reshape(-1, 4, 4)
    matrices[:, :3, 3] *= unit_m
    return Meshes(
        positions=np.concatenate([np.empty((0, 3)), *(mesh.vertices for mesh in meshes)]),
        triangles=np.concatenate(
            [np.empty((0, 3), np.uint32)]
            + [mesh.triangles + first for mesh, first in zip(meshes, first_vertices, strict=False)]
        ),
        shape_starts=np.cumsum([0, *(len(mesh.triangles) for mesh in meshes)]),
        part_features=np.repeat(np.arange(len(drawn)), [len(own) for own in drawn]),
        part_colours=np.ones((len(parts), 4)),
        feature_ids=np.arange(len(drawn)),
        part_shapes=np.array([rows[part.job] for part in parts], np.int64),
        part_matrices=matrices,
    )


def _colour(
    product: Entity, parts: list[Part], meshes: list[Mesh | None], styles: Styles, known: dict[int, float]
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
        if part.job not in known and (mesh := meshes[part.job]):
            known[part.job] = _pane_thickness(mesh)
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
