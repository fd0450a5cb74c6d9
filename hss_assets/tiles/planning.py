"""Which parts go into which tile: levels that each add smaller features, or overviews that are replaced."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hss_assets.tiles.arrays import divide_space, ranges, starts_of
from hss_assets.tiles.parts import MAX_SHAPE_TRIANGLES, PART_COST, Parts

# Triangles in a tile, by depth. The top is light so that the tops of many sources fit in a first view.
_BUDGETS = (6_000, 64_000, 100_000)
# A tile takes this many more, rather than leave so few to tiles of their own.
_SLACK = 12_000
_CHILDREN = 4
# Triangles in an overview: of a whole source, and any further down. Each level has four times those above.
_OVERVIEW_BUDGETS = (8_000, 32_000)
# An overview is worth its bytes where it stands for this many times as much.
_LEAST_REDUCTION = 4


@dataclass(frozen=True)
class PlannedTile:
    parts: np.ndarray
    """Biggest feature first."""
    children: list["PlannedTile"]
    overview_budget: int = 0
    """If it has one, its parts are all those of its children, which replace it."""


def feature_sizes(parts: Parts) -> np.ndarray:
    """For each part, the diagonal of its whole feature, in model units."""
    low, high = _merge_boxes(parts, parts.meshes.part_features, len(parts.meshes.feature_ids))
    return np.linalg.norm(high - low, axis=1)[parts.meshes.part_features]


def plan_tiles(parts: Parts, sizes: np.ndarray, weights: np.ndarray) -> PlannedTile:
    """The biggest features are highest. `weights` are the parts' shares of a tile's triangle budget."""
    costs, centres, parts_of = _bundles(parts, sizes, weights)

    def grow(bundles: np.ndarray, depth: int) -> PlannedTile:
        budget, next_budget = (_BUDGETS[min(level, len(_BUDGETS) - 1)] for level in (depth, depth + 1))
        total = np.cumsum(costs[bundles])
        kept = len(bundles) if total[-1] <= budget + _SLACK else max(np.searchsorted(total, budget), 1)
        own, rest = bundles[:kept], bundles[kept:]
        children = []
        if len(rest):
            count = min(_CHILDREN, int(np.ceil(costs[rest].sum() / next_budget)))
            children = [
                grow(rest[cell], depth + 1) for cell in divide_space(centres[rest], costs[rest], count)
            ]
        return PlannedTile(parts_of(own), children)

    return grow(np.arange(len(costs)), 0)


def plan_overviews(parts: Parts, sizes: np.ndarray, weights: np.ndarray) -> PlannedTile:
    """Every part is in a leaf, with those around it."""
    costs, centres, parts_of = _bundles(parts, sizes, weights)
    top, further = _OVERVIEW_BUDGETS

    def cells(bundles: np.ndarray, count: int) -> list[np.ndarray]:
        return [bundles[cell] for cell in divide_space(centres[bundles], costs[bundles], count)]

    def below(bundles: np.ndarray, overviews: int) -> list[PlannedTile]:
        total = costs[bundles].sum()
        if total < _LEAST_REDUCTION * overviews * further or len(bundles) < overviews:
            leaves = cells(bundles, int(np.ceil(total / (_BUDGETS[-1] + _SLACK))))
            return [PlannedTile(parts_of(leaf), []) for leaf in leaves]
        return [
            PlannedTile(parts_of(own), below(own, _CHILDREN), further) for own in cells(bundles, overviews)
        ]

    every = np.arange(len(costs))
    if costs.sum() <= _BUDGETS[0] + _SLACK:
        return PlannedTile(parts_of(every), [])
    return PlannedTile(parts_of(every), below(every, 1), top)


def _bundles(
    parts: Parts, sizes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """A bundle is never divided between tiles: it is a whole feature, or one part of a very heavy one.

    Returns their costs and centres, the biggest first, and what gives the parts of some.
    """
    costs, features = weights + PART_COST, parts.meshes.part_features
    order = np.lexsort((features, -sizes))
    heavy = np.bincount(features, costs)[features[order]] > MAX_SHAPE_TRIANGLES
    opens = heavy | np.concatenate([[True], features[order][1:] != features[order][:-1]])
    bundle_of = np.empty(len(order), np.int64)
    bundle_of[order] = np.cumsum(opens) - 1
    counts = np.bincount(bundle_of)
    firsts = starts_of(counts)
    centres = np.mean(_merge_boxes(parts, bundle_of, len(counts)), axis=0)
    return np.bincount(bundle_of, costs), centres, lambda own: order[ranges(firsts[own], counts[own])]


def _merge_boxes(parts: Parts, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.full((3, count), np.inf), np.full((3, count), -np.inf)
    for axis in range(3):
        np.minimum.at(low[axis], owners, parts.low[:, axis])
        np.maximum.at(high[axis], owners, parts.high[:, axis])
    return low.T, high.T
