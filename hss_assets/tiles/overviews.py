"""What a coarse tile shows in place of all that is below it: simplified parts, as many as its budget allows.

It lacks two things. Its surfaces have moved, by a distance that is measured. And the least visible parts are
left out: each counts as the side of a square as large as its outline from its broadest side, since a viewer's
threshold is one of pixels, and a long thin cable has few.
"""

from dataclasses import dataclass, replace

import numpy as np

from hss_assets.tiles.arrays import number_alike, starts_of
from hss_assets.tiles.meshes import Meshes
from hss_assets.tiles.parts import PART_COST, Parts
from hss_assets.tiles.simplify import Simplified, simplify

_LEAST_COST = PART_COST + 8
_CELLS_ACROSS_THE_SMALLEST = 3
_FINEST_GRID = 1024
_TRIANGLES_AT_ONCE = 500_000


@dataclass(frozen=True)
class Overview:
    meshes: Meshes
    moved_m: float
    left_out_m: float
    cell_m: float


class Overviews:
    def __init__(self, parts: Parts, metres_per_unit: float) -> None:
        self._parts, self._unit_m = parts, metres_per_unit
        matrices = parts.meshes.part_matrices
        self._scales = np.full((len(parts.shapes), 3), metres_per_unit)
        if matrices is not None:
            self._scales *= np.maximum(np.linalg.norm(matrices[:, :3, :3], axis=1), 1e-12)
        facing = self._scales.prod(axis=1, keepdims=True) / self._scales
        self._sides_m = np.sqrt((_outlines(parts.meshes)[parts.shapes] * facing).max(axis=1))

    def of(self, rows: np.ndarray, budget: float) -> Overview:
        """For these parts, at a cost of `budget` triangles, or of the first alone."""
        # Of many that are alike, those that are shown come from all over.
        rows = rows[np.lexsort((number_alike([rows.astype(np.int64)]), -self._sides_m[rows].astype("f2")))]
        sides, count = np.append(self._sides_m[rows], 0), min(int(budget / _LEAST_COST), len(rows))
        extent = np.linalg.norm(self._parts.high[rows].max(axis=0) - self._parts.low[rows].min(axis=0))
        cell_m = max(extent * self._unit_m / _FINEST_GRID, sides[count] / _CELLS_ACROSS_THE_SMALLEST, 1e-4)
        while True:
            shapes, shape_of = self._simplified(rows[:count], cell_m)
            costs = np.cumsum(shapes.counts[shape_of] + PART_COST)
            shown = max(int(np.searchsorted(costs, budget, "right")), 1)
            # A coarser grid makes room for more, and is worth it while they are missed more than the detail.
            needed = max(int((sides[:count] > 1.5 * _CELLS_ACROSS_THE_SMALLEST * cell_m).sum()), 1)
            if costs[needed - 1] <= budget:
                break
            cell_m *= float(np.clip(np.sqrt(costs[needed - 1] / budget), 1.3, 4))
        own = shape_of[:shown]
        left_out_m = max(sides[shown:].max(), np.sqrt(shapes.lost_m2[own].max()))
        return Overview(
            self._meshes(rows[:shown], shapes, own), shapes.moved_m[own].max(), left_out_m, cell_m
        )

    def _simplified(self, rows: np.ndarray, cell_m: float) -> tuple[Simplified, np.ndarray]:
        """Parts that scale one shape about alike share its coarse form. Also returns each part's."""
        steps = np.ceil(4 * np.log2(self._scales[rows]) - 1e-3).astype(np.int64)
        kinds = number_alike([self._parts.shapes[rows].astype(np.int64), *steps.T.copy()])
        _, firsts, shape_of = np.unique(kinds, return_index=True, return_inverse=True)
        scales = np.zeros((len(firsts), 3))
        np.maximum.at(scales, shape_of, self._scales[rows])
        return simplify(self._parts.meshes, self._parts.shapes[rows[firsts]], scales, cell_m), shape_of

    def _meshes(self, rows: np.ndarray, shapes: Simplified, shape_of: np.ndarray) -> Meshes:
        source = self._parts.meshes

        def taken(array: np.ndarray | None, places: np.ndarray) -> np.ndarray | None:
            return None if array is None else array[places]

        return replace(
            source,
            positions=shapes.positions,
            normals=shapes.normals,
            uvs=taken(source.uvs, shapes.rows),
            vertex_colours=taken(source.vertex_colours, shapes.rows),
            triangles=shapes.triangles,
            shape_starts=starts_of(shapes.counts),
            part_shapes=shape_of,
            part_features=source.part_features[rows],
            part_colours=source.part_colours[rows],
            part_matrices=taken(source.part_matrices, rows),
            part_textures=taken(source.part_textures, rows),
        )


def _outlines(meshes: Meshes) -> np.ndarray:
    """(shapes, 3): along each axis, the area that faces one way or the other, whichever is more."""
    fronts = np.zeros((2, 3, len(meshes.shape_starts) - 1))
    for first in range(0, len(meshes.triangles), _TRIANGLES_AT_ONCE):
        triangles = meshes.triangles[first : first + _TRIANGLES_AT_ONCE]
        a, b, c = (meshes.positions.take(corner, axis=0) for corner in triangles.T)
        owners = np.searchsorted(meshes.shape_starts, first + np.arange(len(triangles)), "right") - 1
        for axis, areas in enumerate(np.cross(b - a, c - a).T / 2):
            for side, sign in enumerate((1, -1)):
                fronts[side, axis] += np.bincount(owners, (sign * areas).clip(0), fronts.shape[2])
    return fronts.max(axis=0).T
