"""The tree of `tileset.json`: branches gathered under one root, with a first view that loads quickly."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any

import numpy as np

from hss_assets.tiles.arrays import divide_space
from hss_assets.tiles.branches import Branch
from hss_assets.tiles.frames import upright_at
from hss_assets.tiles.tree import Tile

_CHILDREN = 4
_HEAVY_TILE_BYTES = 1_000_000
# CesiumJS on a 1920-pixel window, with its 60° view and its threshold of 16 pixels, refines a tile whose
# error is above this share of its distance.
_ERROR_PER_METRE = 16 * 2 * np.tan(np.radians(30)) / 1920
_SIGNS = np.array(list(product((-1, 1), repeat=3)))


@dataclass
class Node:
    low: np.ndarray
    high: np.ndarray
    geometric_error: float
    children: list["Node"]
    tile: Tile | None = None
    transform: np.ndarray | None = None
    to_root: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def size_bytes(self) -> int:
        return self.tile.size_bytes if self.tile else 0

    @property
    def moved_m(self) -> float | None:
        return self.tile.moved_m if self.tile else None

    @property
    def diagonal(self) -> float:
        return float(np.linalg.norm(self.high - self.low))

    def corners_in_root(self) -> np.ndarray:
        corners = (self.low + self.high + _SIGNS * (self.high - self.low)) / 2
        return corners @ self.to_root[:3, :3].T + self.to_root[:3, 3]


def gather(branches: Sequence[Branch]) -> Node:
    """One tree, whatever the order of the branches. At least one must have tiles."""
    placed = [(branch.root, np.array(branch.to_ecef)) for branch in branches if branch.root]
    placed.sort(key=lambda pair: (pair[0].file, pair[1].tolist()))
    if len(placed) == 1:
        root = _node(placed[0][0], np.eye(4))
        root.transform = placed[0][1]
        return root
    to_ecef = upright_at(np.mean([matrix[:3, 3] for _, matrix in placed], axis=0))
    tops = []
    for tile, matrix in placed:
        top = _node(tile, np.linalg.solve(to_ecef, matrix))
        top.transform = top.to_root
        # Siblings load together. A parent of its own lets a heavy tile be held back alone.
        tops.append(_parent([top]) if top.size_bytes > _HEAVY_TILE_BYTES else top)
    root = _cluster(tops)
    root.transform = to_ecef
    return root


def limit_first_view(root: Node, budget_bytes: int) -> int:
    """Hold back, by lowering geometric errors, what would not fit in a view of the whole. Returns what fits.

    The cameras stand where CesiumJS's `zoomTo` puts its own, all round. The coarsest levels are served first.
    Only parts that are left out are put off so: no error is ever less than a drawn surface has moved.
    """
    headings = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    ring = [np.cos(0.5) * np.sin(headings), np.cos(0.5) * np.cos(headings), np.full(32, np.sin(0.5))]
    radius = root.diagonal / 2
    cameras = (root.low + root.high) / 2 + radius * np.column_stack(ring)

    loaded, arrivals = root.size_bytes, count()
    queue = [(0.0, next(arrivals), root)]
    while queue:
        node = heapq.heappop(queue)[2]
        local = (cameras - node.to_root[:3, 3]) @ node.to_root[:3, :3]
        distance = np.linalg.norm(local - np.clip(local, node.low, node.high), axis=1).min()
        unnoticed = 0.9 * _ERROR_PER_METRE * max(distance, radius / 20)
        if node.geometric_error <= unnoticed:
            continue
        more = sum(child.size_bytes for child in node.children)
        if loaded + more > budget_bytes and (node.moved_m or 0) <= unnoticed:
            node.geometric_error = unnoticed
            continue
        loaded += more
        for child in node.children:
            heapq.heappush(queue, (-child.geometric_error, next(arrivals), child))
    return loaded


def describe(node: Node, parent_error: float) -> dict[str, Any]:
    """The node as 3D Tiles JSON. Boxes are rounded outwards, parents' by no less than their children's."""
    low, high = np.floor(node.low * 1000), np.ceil(node.high * 1000)
    error = min(float(f"{node.geometric_error:.4g}"), parent_error)
    box = [*((low + high) / 2000).tolist(), *np.diag((high - low) / 2000).ravel().tolist()]
    described: dict[str, Any] = {
        "boundingVolume": {"box": box},
        "geometricError": error,
        "refine": "ADD" if node.moved_m is None else "REPLACE",
    }
    if node.transform is not None:
        described["transform"] = np.vstack([node.transform[:3], [0, 0, 0, 1]]).T.ravel().tolist()
    if node.tile:
        described["content"] = {"uri": node.tile.file}
    if node.children:
        described["children"] = [describe(child, error) for child in node.children]
    return described


def _node(tile: Tile, to_root: np.ndarray) -> Node:
    children = [_node(child, to_root) for child in tile.children]
    return Node(
        np.array(tile.low), np.array(tile.high), tile.geometric_error, children, tile, to_root=to_root
    )


def _parent(children: list[Node]) -> Node:
    """A node that draws nothing, so that all of it is missing until it is refined."""
    corners = np.concatenate([child.corners_in_root() for child in children])
    low, high = corners.min(axis=0) - 0.002, corners.max(axis=0) + 0.002
    return Node(low, high, float(np.linalg.norm(high - low)), children)


def _cluster(nodes: list[Node]) -> Node:
    if len(nodes) <= _CHILDREN:
        return _parent(nodes)
    centres = np.array([node.corners_in_root().mean(axis=0) for node in nodes])
    cells = divide_space(centres, np.ones(len(nodes)), _CHILDREN)
    return _parent(
        [_cluster([nodes[row] for row in cell]) if len(cell) > 1 else nodes[cell[0]] for cell in cells]
    )
