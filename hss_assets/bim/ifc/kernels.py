"""Tessellation: ifclite, which is far faster, wherever it is right, and IfcOpenShell for the rest."""

import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import ifclite_geom
import ifcopenshell
import numpy as np

from hss_assets.bim.ifc.blind_spots import find_blind_spots
from hss_assets.bim.ifc.exact_kernel import mesh_exactly
from hss_assets.bim.ifc.jobs import Job, Mesh, StepWriter
from hss_assets.bim.ifc.rewriting import Rewriter
from hss_assets.bim.ifc.source import MALFORMED, Entity, Source

# ifclite works in float32, which is good to a quarter of a millimetre this far from its origin.
_REACH_M = 8192.0
# It moves that origin to the middle of what it is given, but only these kinds are moved before rounding.
_FACETED = (
    "IfcTriangulatedFaceSet", "IfcPolygonalFaceSet", "IfcFacetedBrep", "IfcShellBasedSurfaceModel",
    "IfcFaceBasedSurfaceModel",
)  # fmt: skip
_MOST_PASSES = 6
_HOLES_AT_LEAST = 3
# As a sum of squares: what costs ifclite as long as IfcOpenShell takes to start.
_WORTH_A_SECOND_KERNEL = 100
_SIDES_OF_A_ROUND_TOOL = 12


def tessellate(
    source: Source,
    step: StepWriter,
    rewriter: Rewriter,
    jobs: Sequence[Job],
    unit_m: float,
    *,
    fast: bool,
    meanwhile: Callable[[], object],
) -> list[Mesh | None]:
    """A mesh for each job, or None where no kernel that can be trusted with it gives one.

    `meanwhile` is called whenever ifclite is at work, which needs no interpreter.
    """
    meshes = rewriter.mesh_sweeps(jobs)
    kernels = _Kernels(source, step, rewriter, jobs, unit_m)
    waiting = _fit_for_ifclite(source, jobs, rewriter.mended, unit_m) if fast else []
    for _ in range(_MOST_PASSES):
        waiting = [number for number in waiting if number not in meshes]
        found = kernels.run_ifclite(waiting, meanwhile) if waiting else {}
        if not found:
            break
        meshes |= found
    if rest := [number for number in range(len(jobs)) if number not in meshes]:
        meshes |= kernels.run_ifcopenshell(rest)
    return [meshes.get(number) for number in range(len(jobs))]


def _fit_for_ifclite(source: Source, jobs: Sequence[Job], mended: set[int], unit_m: float) -> list[int]:
    misread = find_blind_spots(source, unit_m, mended)
    drilled = find_drilled(source.file, jobs)
    return [
        number
        for number, job in enumerate(jobs)
        if job.stretch is None
        and number not in drilled
        and job.source.id() not in misread
        and not any(misread.intersection(opening.items) for opening in job.openings)
        and all(np.abs(opening.matrix[:3, 3]).max() * unit_m < _REACH_M for opening in job.openings)
    ]


class _Kernels:
    def __init__(
        self, source: Source, step: StepWriter, rewriter: Rewriter, jobs: Sequence[Job], unit_m: float
    ) -> None:
        self._step = step
        self._jobs = jobs
        self._unit_m = unit_m
        self._rewriter = rewriter
        self._text = rewriter.apply(source.text)
        self._shared_records = len(step.records)
        self._product_classes = {product.is_a().upper() for product in source.file.by_type("IfcProduct")}

    def run_ifclite(self, numbers: list[int], meanwhile: Callable[[], object]) -> dict[int, Mesh]:
        # The file's own products would pull the kernel's origin to wherever they stand.
        own_products = _records_of(self._product_classes)
        products = self._write_products(numbers)
        yardstick = self._step.add_upright_rod(1 / self._unit_m)
        text = self._append_records(own_products.sub(b"=IFCGROUP(", self._text))
        with ThreadPoolExecutor(1) as thread:
            meshing = thread.submit(
                ifclite_geom.geometry_data_buffers, text, "medium", {*products, yardstick}
            )
            meanwhile()
        if meshing.exception():
            return {}
        result = meshing.result()
        origin = np.array(result["rtc_offset"])
        meshes = {
            product: Mesh(
                np.frombuffer(element["vertices"], "<f8").reshape(-1, 3),
                np.frombuffer(element["faces"], "<u4").reshape(-1, 3),
            )
            for product, element in result["elements"].items()
        }
        rod = meshes.pop(yardstick, None)
        if rod is None or abs(np.ptp(rod.vertices[:, 2]) - 1) > 1e-3:
            return {}  # it has misread the file's unit of length
        return {
            products[product]: mesh
            for product, mesh in meshes.items()
            if len(mesh.triangles) and _is_precise(self._jobs[products[product]], mesh, origin)
        }

    def run_ifcopenshell(self, numbers: list[int]) -> dict[int, Mesh]:
        products = self._write_products(numbers)
        kinds = {product: self._jobs[number].source.is_a() for product, number in products.items()}
        yardstick = self._step.add_upright_rod(1 / self._unit_m)
        # A few solids should not cost a second reading of the whole file, nor its memory.
        are_few = len(numbers) < len(self._jobs) / 2
        jobs = [self._jobs[number] for number in numbers]
        text = self._rewriter.apply(self._step.extract(jobs)) if are_few else self._text
        meshes = mesh_exactly(self._append_records(text), {yardstick: "", **kinds})
        rod = meshes.pop(yardstick, None)
        # It takes a file whose units it cannot find, as one with two projects, to be in metres.
        metre = round(float(np.ptp(rod.vertices[:, 2])), 9) if rod else 1.0
        return {products[key]: replace(mesh, vertices=mesh.vertices / metre) for key, mesh in meshes.items()}

    def _write_products(self, numbers: list[int]) -> dict[int, int]:
        del self._step.records[self._shared_records :]
        return {self._step.add_product(self._jobs[number]): number for number in numbers}

    def _append_records(self, text: bytes) -> bytes:
        end = text.rfind(b"ENDSEC", 0, text.rfind(b"END-ISO-10303-21"))
        return b"".join([memoryview(text)[:end], "".join(self._step.records).encode(), text[end:]])


def _records_of(classes: Collection[str]) -> re.Pattern[bytes]:
    """Their first two letters are tried first, which takes a quarter of the time."""
    names = [name.removeprefix("IFC") for name in classes] or ["PRODUCT"]
    letters = "".join(f"[{''.join({name[place] for name in names})}]" for place in (0, 1))
    return re.compile(rf"=\s*+IFC(?={letters})(?:{'|'.join(names)})\s*\(".encode(), re.IGNORECASE)


def _is_precise(job: Job, mesh: Mesh, origin: np.ndarray) -> bool:
    reach = np.abs(mesh.vertices - origin).max()
    if np.abs(origin).max() > 1 and (job.openings or not any(map(job.source.is_a, _FACETED))):
        reach = max(reach, np.abs(mesh.vertices).max())
    # A terrain of many kilometres cannot be near any origin, and has no use for that precision.
    return bool(reach < _REACH_M or reach < 2 * np.ptp(mesh.vertices, axis=0).max() < 16 * _REACH_M)


def find_drilled(file: ifcopenshell.file, jobs: Sequence[Job]) -> set[int]:
    """The numbers of the jobs with many round holes, such as bolted steel, which IfcOpenShell cuts better.

    ifclite's time grows with the square of their number, and from about sixteen it leaves spikes.
    """
    holes = {}
    for number, job in enumerate(jobs):
        with suppress(*MALFORMED):
            tools = [file.by_id(item) for opening in job.openings for item in opening.items]
            tools += _operands(job.source)
            if len(tools) >= _HOLES_AT_LEAST and (count := sum(map(_is_round, tools))) >= _HOLES_AT_LEAST:
                holes[number] = count
    return set(holes) if sum(count**2 for count in holes.values()) > _WORTH_A_SECOND_KERNEL else set()


def _operands(solid: Entity) -> list[Entity]:
    tools = {}
    while solid.is_a("IfcBooleanResult") and solid.id() not in tools:
        tools[solid.id()], solid = solid[2], solid[1]
    return list(tools.values())


def _is_round(tool: Entity) -> bool:
    if tool.is_a("IfcManifoldSolidBrep"):
        return len(tool.Outer.CfsFaces) > _SIDES_OF_A_ROUND_TOOL
    if tool.is_a("IfcMappedItem"):
        return any(map(_is_round, tool.MappingSource.MappedRepresentation.Items))
    if not tool.is_a("IfcExtrudedAreaSolid"):
        return tool.is_a("IfcRightCircularCylinder")
    profile = tool[0]
    if not profile.is_a("IfcArbitraryClosedProfileDef"):
        return profile.is_a("IfcCircleProfileDef") or profile.is_a("IfcRoundedRectangleProfileDef")
    curve = profile[2]
    if curve.is_a("IfcPolyline"):
        return len(curve[0]) > _SIDES_OF_A_ROUND_TOOL
    if curve.is_a("IfcIndexedPolyCurve"):
        has_arcs = any(segment.is_a() == "IfcArcIndex" for segment in curve[1] or ())
        return has_arcs or len(curve[0][0]) > _SIDES_OF_A_ROUND_TOOL
    return not curve.is_a("IfcCompositeCurve") or not all(part[2].is_a("IfcPolyline") for part in curve[0])
