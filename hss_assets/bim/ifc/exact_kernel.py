"""IfcOpenShell, in processes of its own: a solid that crashes or hangs it costs only that solid."""

import signal
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import ifcopenshell
import ifcopenshell.geom
import numpy as np

from hss_assets.bim.ifc.jobs import Mesh
from hss_assets.errors import OutageError
from hss_assets.workers import WorkerCrashed, map_in_processes, warm_worker

CPU_SECONDS_PER_SOLID = 60.0
_CRASHES_TO_GIVE_UP = 3
_SOLIDS_FOR_TWO_PROCESSES = 50


@dataclass(frozen=True)
class _Task:
    file: Path
    product: int
    cpu_seconds: float


def mesh_exactly(text: bytes, kinds: Mapping[int, str]) -> dict[int, Mesh]:
    """`kinds` has the class of each product's solid. One that has only ever crashed is soon given up."""
    meshes: dict[int, Mesh] = {}
    crashes: Counter[str] = Counter()
    proven: set[str] = set()

    def tasks(file: Path) -> Iterator[_Task]:
        for product, kind in kinds.items():
            if kind in proven or crashes[kind] < _CRASHES_TO_GIVE_UP:
                yield _Task(file, product, CPU_SECONDS_PER_SOLID)

    with tempfile.TemporaryDirectory() as folder, warm_worker():
        file = Path(folder, "model.ifc")
        file.write_bytes(text)
        workers = 1 if len(kinds) < _SOLIDS_FOR_TWO_PROCESSES else 2
        for outcome in map_in_processes(_mesh_one, tasks(file), workers):
            product = outcome.item.product
            try:
                if arrays := outcome.result():
                    meshes[product] = Mesh(*arrays)
                    proven.add(kinds[product])
            except WorkerCrashed as crash:
                if crash.was_killed:
                    raise OutageError(f"IfcOpenShell stopped: {crash}. Memory may have run out.") from crash
                crashes[kinds[product]] += 1
    return meshes


@lru_cache(maxsize=1)
def _open(file: Path) -> ifcopenshell.file:
    return ifcopenshell.open(file)


def _mesh_one(task: _Task) -> tuple[np.ndarray, np.ndarray] | None:
    product = _open(task.file).by_id(task.product)
    settings = ifcopenshell.geom.settings()
    settings.set("no-normals", True)
    settings.set("mesher-linear-deflection", 0.005)
    signal.setitimer(signal.ITIMER_PROF, task.cpu_seconds)
    try:
        shape: Any = ifcopenshell.geom.create_shape(settings, product)
    except RuntimeError:
        return None
    vertices = np.frombuffer(shape.geometry.verts_buffer, np.float64).reshape(-1, 3)
    triangles = np.frombuffer(shape.geometry.faces_buffer, np.int32).reshape(-1, 3).astype(np.uint32)
    return (vertices, triangles) if len(triangles) and np.isfinite(vertices).all() else None
