"""Which part goes into which tile: the biggest features highest, the rest divided in space below them."""

from dataclasses import dataclass

import numpy as np

from hss_assets.tiles.arrays import divide_space, ranges, starts_of
from hss_assets.tiles.parts import MAX_SHAPE_TRIANGLES, Parts

# Triangles in a tile, by depth. The top is light so that the tops of many sources fit in a first view.
_BUDGETS = (6_000, 64_000, 100_000)
# A tile takes this many more, rather than leave so few to tiles of their own.
_SLACK = 12_000
_CHILDREN = 4
# A part's metadata weighs about as much as this many triangles. It also keeps feature rows within 16 bits.
_PART_COST = 8


@dataclass(frozen=True)
class PlannedTile:
    parts: np.ndarray
    """Biggest feature first."""
    children: list["PlannedTile"]


def feature_sizes(parts: Parts) -> np.ndarray:
    """For each part, the diagonal of its whole feature, in model units."""
    low, high = _merge_boxes(parts, parts.meshes.part_features, len(parts.meshes.feature_ids))
    return np.linalg.norm(high - low, axis=1)[parts.meshes.part_features]


def plan_tiles(parts: Parts, sizes: np.ndarray, weights: np.ndarray) -> PlannedTile:
    """`weights` are the parts' shares of a tile's triangle budget."""
    costs = weights + _PART_COST
    features = parts.meshes.part_features
    order = np.lexsort((features, -sizes))

    # A bundle is never divided between tiles: it is a whole feature, or one part of a very heavy one.
    heavy = np.bincount(features, costs)[features[order]] > MAX_SHAPE_TRIANGLES
    opens = heavy | np.concatenate([[True], features[order][1:] != features[order][:-1]])
    bundle_of = np.empty(len(order), np.int64)
    bundle_of[order] = np.cumsum(opens) - 1
    bundle_costs, part_counts = np.bincount(bundle_of, costs), np.bincount(bundle_of)
    firsts = starts_of(part_counts)
    centres = np.mean(_merge_boxes(parts, bundle_of, len(part_counts)), axis=0)

    def grow(bundles: np.ndarray, depth: int) -> PlannedTile:
        budget, next_budget = (_BUDGETS[min(level, len(_BUDGETS) - 1)] for level in (depth, depth + 1))
        total = np.cumsum(bundle_costs[bundles])
        kept = len(bundles) if total[-1] <= budget + _SLACK else max(np.searchsorted(total, budget), 1)
        own, rest = bundles[:kept], bundles[kept:]
        children = []
        if len(rest):
            count = min(_CHILDREN, int(np.ceil(bundle_costs[rest].sum() / next_budget)))
            cells = divide_space(centres[rest], bundle_costs[rest], count)
            children = [grow(rest[cell], depth + 1) for cell in cells]
        return PlannedTile(order[ranges(firsts[own], part_counts[own])], children)

    return grow(np.arange(len(part_counts)), 0)


def _merge_boxes(parts: Parts, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.full((3, count), np.inf), np.full((3, count), -np.inf)
    for axis in range(3):
        np.minimum.at(low[axis], owners, parts.low[:, axis])
        np.maximum.at(high[axis], owners, parts.high[:, axis])
    return low.T, high.T
