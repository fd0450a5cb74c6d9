"""A source's parts made ready for planning: checked, none too large for a tile, each with its box."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hss_assets.errors import InputError
from hss_assets.tiles.arrays import divide_space, ranges, starts_of
from hss_assets.tiles.meshes import Meshes

# Unwelded and uncompressed, a shape of this size still leaves room in a tile for its texture.
MAX_SHAPE_TRIANGLES = 16_000
# A part's metadata weighs about as much as this many triangles. It also keeps feature rows within 16 bits.
PART_COST = 8
_TRIANGLES_AT_ONCE = 500_000


@dataclass(frozen=True)
class Parts:
    meshes: Meshes
    """With no empty shape, and none over `MAX_SHAPE_TRIANGLES`."""
    shapes: np.ndarray
    triangle_counts: np.ndarray
    low: np.ndarray
    high: np.ndarray


def prepare_parts(meshes: Meshes) -> Parts | None:
    """None when nothing is drawn."""
    _check(meshes)
    meshes, shapes = _cut_shapes(meshes)
    if not len(shapes):
        return None
    shape_low, shape_high = _shape_boxes(meshes)
    centres, halves = (shape_low + shape_high)[shapes] / 2, (shape_high - shape_low)[shapes] / 2
    if meshes.part_matrices is not None:
        linear, shift = meshes.part_matrices[:, :3, :3], meshes.part_matrices[:, :3, 3]
        centres = np.einsum("pij,pj->pi", linear, centres) + shift
        halves = np.einsum("pij,pj->pi", np.abs(linear), halves)
    broken = ~np.isfinite(centres + halves).all(axis=1)
    if broken.any():
        feature_id = meshes.feature_ids[meshes.part_features[broken][0]]
        raise InputError(f"Feature {feature_id} has a coordinate that is not a number. Export it again.")
    return Parts(meshes, shapes, np.diff(meshes.shape_starts)[shapes], centres - halves, centres + halves)


def _check(meshes: Meshes) -> None:
    """A caller's slip would otherwise show only as a wrong pick in a viewer."""
    limits = {
        "triangles": (meshes.triangles, len(meshes.positions)),
        "shape_starts": (meshes.shape_starts, len(meshes.triangles) + 1),
        "part_features": (meshes.part_features, len(meshes.feature_ids)),
        "part_shapes": (meshes.part_shapes, len(meshes.shape_starts) - 1),
        "feature_ids": (meshes.feature_ids, 2**32),
    }
    for name, (values, limit) in limits.items():
        if values is not None and values.size and not 0 <= values.min() <= values.max() < limit:
            raise ValueError(f"{name} must lie between 0 and {limit - 1}")
    for name, column in meshes.properties.items():
        if not (name.isascii() and name.isidentifier()) or len(column) != len(meshes.feature_ids):
            raise ValueError(f"property {name!r} must be named by an identifier and have a value per feature")


def _cut_shapes(meshes: Meshes) -> tuple[Meshes, np.ndarray]:
    """Cut each oversized shape into compact pieces, give each piece a part, and drop empty shapes."""
    starts = np.asarray(meshes.shape_starts, np.int64)
    counts = np.diff(starts)
    shapes = np.arange(len(counts)) if meshes.part_shapes is None else np.asarray(meshes.part_shapes)
    if len(shapes) != len(meshes.part_features):
        raise ValueError("every part needs one shape and one feature")
    pieces = np.minimum(counts, 1)
    oversized = np.flatnonzero(counts > MAX_SHAPE_TRIANGLES)
    if pieces.all() and not len(oversized):
        return replace(meshes, shape_starts=starts), shapes

    triangles = np.array(meshes.triangles) if len(oversized) else meshes.triangles
    cuts = [starts]
    for shape in oversized:
        own = triangles[starts[shape] : starts[shape + 1]]
        # The spare room absorbs the rounding of each halving.
        count = -(-len(own) // (MAX_SHAPE_TRIANGLES - 100))
        cells = divide_space(meshes.positions[own[:, 0]], np.ones(len(own), np.int8), count)
        own[:] = own[np.concatenate(cells)]
        cuts.append(starts[shape] + np.cumsum([len(cell) for cell in cells]))
        pieces[shape] = len(cells)
    parts = np.repeat(np.arange(len(shapes)), pieces[shapes])
    shapes = ranges(starts_of(pieces)[shapes], pieces[shapes])
    cut = replace(
        meshes,
        triangles=triangles,
        shape_starts=np.unique(np.concatenate(cuts)),
        part_shapes=shapes,
        part_features=meshes.part_features[parts],
        part_colours=meshes.part_colours[parts],
        part_matrices=None if meshes.part_matrices is None else meshes.part_matrices[parts],
        part_textures=None if meshes.part_textures is None else meshes.part_textures[parts],
    )
    return cut, shapes


def _shape_boxes(meshes: Meshes) -> tuple[np.ndarray, np.ndarray]:
    starts = meshes.shape_starts
    low, high = np.empty((2, len(starts) - 1, 3))
    batches = np.unique([*np.searchsorted(starts, np.arange(0, starts[-1], _TRIANGLES_AT_ONCE)), len(low)])
    for first, end in pairwise(batches):
        corners = meshes.positions.take(meshes.triangles[starts[first] : starts[end]].ravel(), axis=0)
        runs = 3 * (starts[first:end] - starts[first])
        for axis in range(3):
            along = np.ascontiguousarray(corners[:, axis])
            low[first:end, axis] = np.minimum.reduceat(along, runs)
            high[first:end, axis] = np.maximum.reduceat(along, runs)
    return low, high
