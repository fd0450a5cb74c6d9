"""A branch: the finished tiles of one source, in a folder of their own, for use in any number of builds."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from hss_assets.errors import InputError
from hss_assets.tiles.arrays import divide_space, ranges, starts_of
from hss_assets.tiles.content import Source, encode_content
from hss_assets.tiles.frames import find_frame
from hss_assets.tiles.meshes import Meshes, ToEcef
from hss_assets.tiles.metadata import property_columns
from hss_assets.tiles.parts import MAX_SHAPE_TRIANGLES, Parts, prepare_parts
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.textures import fit_texture

# Raise it with any change to what is written, so that stored branches are built again.
FORMAT_VERSION = 1
MAX_TILE_BYTES = 4_000_000
_INDEX = "branch.json"
# An instance adds few bytes but is still drawn, so it counts for this share of its triangles.
_INSTANCE_WEIGHT = 1 / 4
# Tiles of 1.0 hold fewer triangles, so that their top levels still fit in a first view.
_UNCOMPRESSED_WEIGHT = 4.0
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


@dataclass(frozen=True)
class Tile:
    """`low` and `high` bound the tile and all below it, in its branch's frame."""

    file: str
    size_bytes: int
    triangles: int
    low: list[float]
    high: list[float]
    geometric_error: float
    children: list["Tile"]

    def walk(self) -> Iterator["Tile"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Branch:
    folder: Path
    root: Tile | None
    """None when the source draws nothing."""
    to_ecef: list[list[float]]
    reused: bool

    @property
    def tiles(self) -> list[Tile]:
        return list(self.root.walk()) if self.root else []


def build_branch(
    store: Path, key: str, load: Callable[[], Meshes], settings: TilesSettings, to_ecef: ToEcef | None = None
) -> Branch:
    """The tiles of one source, from `store` if they were built before under the same `key`.

    The key must change with the source's geometry, placement, ids and properties. Without `to_ecef`, the
    positions are EPSG:4978. Processes may build branches into one store at the same time.
    """
    identity = ascii((FORMAT_VERSION, settings.model_dump(), key))
    folder = store / _digest(identity.encode())
    if branch := _read_branch(folder):
        return branch
    hidden = store / f".{uuid.uuid4().hex}.tmp"
    hidden.mkdir(parents=True)
    try:
        root, matrix = _write_tiles(load(), hidden, settings, to_ecef)
        index = {"format": FORMAT_VERSION, "root": root, "to_ecef": matrix.tolist()}
        (hidden / _INDEX).write_bytes(orjson.dumps(index))
        # File by file, the index last: a second builder of the same key then only repeats the same bytes.
        folder.mkdir(exist_ok=True)
        for file in sorted(hidden.iterdir(), key=lambda file: file.name == _INDEX):
            os.replace(file, folder / file.name)
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
    return Branch(folder, root, matrix.tolist(), reused=False)


def prune_branches(store: Path, keep: Iterable[Branch]) -> None:
    """Remove every other branch, and whatever a killed build left. No build may be using the store."""
    kept = {branch.folder.name for branch in keep}
    for folder in store.glob("*"):
        if folder.name not in kept:
            shutil.rmtree(folder, ignore_errors=True)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _read_branch(folder: Path) -> Branch | None:
    """None unless the branch is whole. Nothing is flushed when written, so a power cut can damage a tile."""

    def revive(tile: dict[str, Any]) -> Tile:
        return Tile(**{**tile, "children": [revive(child) for child in tile["children"]]})

    try:
        index = orjson.loads((folder / _INDEX).read_bytes())
        branch = Branch(folder, index["root"] and revive(index["root"]), index["to_ecef"], reused=True)
        whole = all(tile.file.startswith(_digest((folder / tile.file).read_bytes())) for tile in branch.tiles)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return branch if whole else None


def _write_tiles(
    meshes: Meshes, folder: Path, settings: TilesSettings, to_ecef: ToEcef | None
) -> tuple[Tile | None, np.ndarray]:
    parts = prepare_parts(meshes)
    if parts is None:
        return None, np.eye(4)
    frame = find_frame(parts.low.min(axis=0), parts.high.max(axis=0), to_ecef, settings.tolerance_m / 20)
    part_textures = np.full(len(parts.shapes), -1)
    if parts.meshes.part_textures is not None and meshes.uvs is not None:
        part_textures = parts.meshes.part_textures.astype(np.int64)
    textures = {
        row: fit_texture(meshes.textures[row]) for row in np.unique(part_textures).tolist() if row >= 0
    }
    sizes_m = feature_sizes(parts) * frame.metres_per_unit
    source = Source(parts, frame, sizes_m, part_textures, textures, property_columns(meshes), settings)

    weights = parts.triangle_counts * (_UNCOMPRESSED_WEIGHT if settings.version == "1.0" else 1.0)
    if settings.instancing:
        weights[np.bincount(parts.shapes)[parts.shapes] >= 16] *= _INSTANCE_WEIGHT
    return _write_tile(source, plan_tiles(parts, sizes_m, weights), folder), frame.to_ecef


def _write_tile(source: Source, planned: PlannedTile, folder: Path) -> Tile:
    parts, below = planned.parts, list(planned.children)
    while True:
        used = [row for row in dict.fromkeys(source.part_textures[parts].tolist()) if row >= 0]
        if sum(len(source.textures[row].image) for row in used) < MAX_TILE_BYTES:
            content = encode_content(source, parts)
            if len(content.data) <= MAX_TILE_BYTES:
                break
        if len(parts) == 1:
            feature_id = source.columns["FeatureID"][source.parts.meshes.part_features[parts[0]]]
            raise InputError(f"The properties of feature {feature_id} do not fit in a tile. Shorten them.")
        # Dividing by texture, where there are several, stores no image twice.
        moved = np.arange(len(parts)) >= len(parts) // 2
        if len(used) > 1:
            moved = np.isin(source.part_textures[parts], used[len(used) // 2 :])
        below.append(PlannedTile(parts[moved], []))
        parts = parts[~moved]

    file = _digest(content.data) + (".b3dm" if source.settings.version == "1.0" else ".glb")
    (folder / file).write_bytes(content.data)
    children = [_write_tile(source, child, folder) for child in below]
    errors = [max(source.sizes_m[child.parts].max(), source.settings.tolerance_m) for child in below]
    return Tile(
        file=file,
        size_bytes=len(content.data),
        triangles=int(source.parts.triangle_counts[parts].sum()),
        low=np.min([content.low.tolist(), *(child.low for child in children)], axis=0).tolist(),
        high=np.max([content.high.tolist(), *(child.high for child in children)], axis=0).tolist(),
        geometric_error=float(max([0, *errors, *(child.geometric_error for child in children)])),
        children=children,
    )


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
